#pragma once

#include <string>
#include <string_view>

// Code points as Python's `str` classifies them. Except for `find_invalid_utf8`, every function
// takes valid UTF-8.
namespace reprise::jinja {

/// The offset of the first malformed sequence, or npos.
size_t find_invalid_utf8(std::string_view bytes);

/// Returns the code point at `offset` and moves `offset` past it.
char32_t next_code_point(std::string_view bytes, size_t& offset);
/// Returns the code point that ends at `offset` and moves `offset` to its start.
char32_t previous_code_point(std::string_view bytes, size_t& offset);
size_t count_code_points(std::string_view bytes);
std::string to_utf8(char32_t c);

inline bool is_continuation_byte(char byte) { return (byte & 0xC0) == 0x80; }

bool is_space(char32_t c);
bool is_line_break(char32_t c);
bool is_printable(char32_t c);
bool is_letter(char32_t c);
bool is_digit(char32_t c);
bool is_lower(char32_t c);
bool is_upper(char32_t c);
bool is_cased(char32_t c);

/// The first offset from `offset` on that holds no white space.
size_t skip_space(std::string_view bytes, size_t offset);
std::string_view without_trailing_space(std::string_view bytes);

enum class Case { kLower, kUpper, kTitle };

/// The code point at `offset` in the other case. It may become several, and depend on neighbours.
std::string case_at(std::string_view bytes, size_t offset, Case target);

}  // namespace reprise::jinja
