#pragma once

// A call that a client sends back hits the cache only if it is rendered as the model wrote it:
// 21.50, not 21.5. A parsed number forgets that. So within arguments, a number that might be
// printed otherwise is held as a binary value with its spelling, which no JSON text can produce.

#include <optional>
#include <string>
#include <string_view>

#include "runtime/support/json.h"

namespace reprise {

/// Parses a call's arguments. All of their numbers keep their spelling.
OrderedJson parse_arguments(std::string_view json);

/// Restores the spelling in the calls of `body["messages"]` that have an object as arguments.
/// `body` was parsed from `json`.
void keep_spelling_in_calls(OrderedJson& body, std::string_view json);

/// The same for the `body` in a line of an OpenAI batch.
void keep_spelling_in_batch_line(OrderedJson& line, std::string_view json);

/// Empty unless `value` is a number that has kept its spelling.
std::optional<std::string> spelling_of(const OrderedJson& value);

/// Compact JSON, in which numbers have the spelling that they kept. Invalid UTF-8 is replaced.
std::string dump_spelled(const OrderedJson& value);

}  // namespace reprise
