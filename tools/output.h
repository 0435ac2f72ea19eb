#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "models/requests/json_output.h"

namespace reprise {

/// Writes to standard output at once. Throws if it cannot, so that no result is lost silently.
void print(std::string_view result);

/// The flag of an option's neutral name: step_rows gives --step-rows.
std::string flag_of(std::string_view option);
/// The message with each option that it names spelled as its flag.
std::string with_flags(std::string_view message);

/// One line on standard error, whatever the log level.
void print_error(std::string_view message) noexcept;

}  // namespace reprise
