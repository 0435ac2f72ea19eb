#pragma once

#include <string_view>

#include "models/text/template/jinja/value.h"

// Python's string operations. Each is linear in its input, and keeps the sources of the bytes.
namespace reprise::jinja {

inline constexpr size_t kNotFound = std::string_view::npos;

enum class Side { kLeft, kRight, kBoth };

enum class Casing {
  kLower,
  kUpper,
  kCapitalize,
  kTitleMethod,  ///< A word starts after any uncased character.
  kTitleFilter,  ///< A word starts after white space, a hyphen or an opening bracket.
};

// Both return byte offsets.
size_t find(std::string_view haystack, std::string_view needle, size_t from = 0);
size_t find_last(std::string_view haystack, std::string_view needle);
/// Where code point `index` starts, or the size if there are fewer.
size_t byte_offset(std::string_view string, size_t index);

/// Absent `characters` mean white space.
Text strip(const Text& string, const Value& characters, Side side);
/// An absent `separator` means runs of white space. A negative `limit` means no limit.
List split(const Text& string, const Value& separator, int64_t limit, Side from);
List split_lines(const Text& string, bool keep_ends);
/// The replacement's own text takes on the source of what it replaces, so that a template's edit
/// of a message cannot turn part of it into markup.
Text replace(const Text& string, std::string_view old, const Text& replacement, int64_t limit);
Text change_case(const Text& string, Casing casing);
/// Items that are not strings are printed.
Text join(const List& items, const Text& separator);
/// Escapes for HTML, unless `value` is markup already.
Value escape(const Value& value);

}  // namespace reprise::jinja
