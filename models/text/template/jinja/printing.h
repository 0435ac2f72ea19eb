#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "models/text/template/jinja/value.h"

namespace reprise::jinja {

/// Appends Python's `str(value)`.
void print(const Value& value, Text& out);
/// Appends Python's `repr(value)`.
void print_repr(const Value& value, Text& out);
Text to_text(const Value& value);
/// `str(value)`, without a copy if it is a string already.
Value to_string(const Value& value);

/// The arguments of Python's `json.dumps`.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  Value indent;  ///< A string; undefined keeps everything on one line.
  Value item_separator{", "};
  Value key_separator{": "};
};

Text to_json(const Value& value, const JsonStyle& style);

/// Appends `string` with each code point replaced by `escaped(c)`, unless that is empty.
void append_escaped(const Text& string, Text& out,
                    const std::function<std::string(char32_t)>& escaped);

/// The start of `string` on one line, for an error message.
std::string excerpt(std::string_view string, size_t max_bytes = 60);

}  // namespace reprise::jinja
