#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace reprise::tokenization {

/// The first character of some bytes, or their longest start that could have become one.
struct Character {
  enum class Form { kWhole, kUnfinished, kInvalid };

  char32_t code = 0;
  size_t length = 0;
  Form form = Form::kWhole;
};

/// `bytes` is not empty.
Character first_character(std::string_view bytes);
/// `valid` is UTF-8, and not empty.
Character last_character(std::string_view valid);
void append_utf8(std::string& output, char32_t code);

/// Refuses `bytes` unless they are UTF-8. `what` starts the message.
void require_utf8(std::string_view bytes, std::string_view what);

/// Removes and returns all of `bytes` but an unfinished last character. Each invalid sequence
/// becomes one U+FFFD, as in Python.
std::string take_characters(std::string& bytes);
inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

/// A piece of a file as a message shows it: in quotes, on one line, and cut if it is long.
std::string quoted_excerpt(std::string_view valid);

}  // namespace reprise::tokenization
