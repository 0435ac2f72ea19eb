#include "models/text/template/jinja/strings.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "kernels/support/format.h"
#include "models/text/template/jinja/limits.h"
#include "models/text/template/jinja/printing.h"
#include "models/text/template/jinja/unicode.h"

namespace reprise::jinja {
namespace {

// The part of a string that is still to be read, from either end.
struct Window {
  std::string_view bytes;
  size_t begin = 0;
  size_t end = bytes.size();

  template <typename Predicate>
  void drop_while(Side side, const Predicate& predicate) {
    const size_t before = end - begin;
    for (size_t next = begin; side != Side::kRight && begin < end; begin = next) {
      if (!predicate(next_code_point(bytes, next))) break;
    }
    for (size_t next = end; side != Side::kLeft && begin < end; end = next) {
      if (!predicate(previous_code_point(bytes, next))) break;
    }
    Budget::read(before - (end - begin));
  }
};

std::string reversed(std::string_view bytes) {
  Budget::read(bytes.size());
  return {bytes.rbegin(), bytes.rend()};
}

List split_at_space(const Text& string, int64_t limit, Side from) {
  List parts;
  Window rest{string.view()};
  for (rest.drop_while(from, is_space); rest.begin < rest.end; rest.drop_while(from, is_space)) {
    const Window before = rest;
    const bool last = std::ssize(parts) == limit;
    rest.drop_while(from, [&](char32_t c) { return last || !is_space(c); });
    parts.emplace_back(from == Side::kLeft ? string.slice(before.begin, rest.begin)
                                           : string.slice(rest.end, before.end));
  }
  return parts;
}

// A search from the right is a search from the left in the reversed bytes.
List split_at(const Text& string, std::string_view separator, int64_t limit, Side from) {
  if (separator.empty()) fail("cannot split at an empty separator");
  const bool mirror = from == Side::kRight;
  const std::string mirrored = mirror ? reversed(separator) + reversed(string.view()) : "";
  const std::string_view both = mirrored;
  const std::string_view needle = mirror ? both.substr(0, separator.size()) : separator;
  const std::string_view haystack = mirror ? both.substr(separator.size()) : string.view();
  const size_t size = string.size();
  List parts;
  for (size_t begin = 0; begin <= size;) {
    const size_t end =
        std::ssize(parts) == limit ? size : std::min(find(haystack, needle, begin), size);
    parts.emplace_back(mirror ? string.slice(size - end, size - begin) : string.slice(begin, end));
    begin = end + needle.size();
  }
  return parts;
}

Case case_after(char32_t previous, bool first, Casing casing) {
  switch (casing) {
    case Casing::kUpper:
      return Case::kUpper;
    case Casing::kCapitalize:
      return first ? Case::kTitle : Case::kLower;
    case Casing::kTitleMethod:
      return is_cased(previous) ? Case::kLower : Case::kTitle;
    case Casing::kTitleFilter:
      return is_space(previous) || std::u32string_view(U"-({[<").find(previous) != kNotFound
                 ? Case::kUpper
                 : Case::kLower;
    default:
      return Case::kLower;
  }
}

}  // namespace

size_t find(std::string_view haystack, std::string_view needle, size_t from) {
  if (needle.empty()) return from;
  // Unlike std::string_view::find, memmem is linear in the worst case.
  const void* found =
      ::memmem(haystack.data() + from, haystack.size() - from, needle.data(), needle.size());
  const size_t offset = found ? static_cast<const char*>(found) - haystack.data() : kNotFound;
  Budget::read(std::min(offset, haystack.size()) - from + needle.size());
  return offset;
}

size_t find_last(std::string_view haystack, std::string_view needle) {
  const size_t offset = find(reversed(haystack), reversed(needle));
  return offset == kNotFound ? kNotFound : haystack.size() - offset - needle.size();
}

size_t byte_offset(std::string_view string, size_t index) {
  Window rest{string};
  rest.drop_while(Side::kLeft, [&](char32_t) { return index-- > 0; });
  return rest.begin;
}

Text strip(const Text& string, const Value& characters, Side side) {
  Window kept{string.view()};
  if (characters.is_absent()) {
    kept.drop_while(side, is_space);
  } else {
    const std::string_view set = characters.as_view();
    kept.drop_while(side, [&](char32_t c) { return find(set, to_utf8(c)) != kNotFound; });
  }
  return string.slice(kept.begin, kept.end);
}

List split(const Text& string, const Value& separator, int64_t limit, Side from) {
  List parts = separator.is_absent() ? split_at_space(string, limit, from)
                                     : split_at(string, separator.as_view(), limit, from);
  if (from == Side::kRight) std::reverse(parts.begin(), parts.end());
  return parts;
}

List split_lines(const Text& string, bool keep_ends) {
  List lines;
  for (Window rest{string.view()}; rest.begin < rest.end;) {
    const size_t begin = rest.begin;
    rest.drop_while(Side::kLeft, [](char32_t c) { return !is_line_break(c); });
    const size_t end = rest.begin;
    if (rest.bytes.substr(end).starts_with("\r\n")) ++rest.begin;
    if (end < rest.end) next_code_point(rest.bytes, rest.begin);
    lines.emplace_back(string.slice(begin, keep_ends ? rest.begin : end));
  }
  return lines;
}

Text replace(const Text& string, std::string_view old, const Text& replacement, int64_t limit) {
  Text result;
  size_t copied = 0;
  for (size_t from = 0; limit != 0; limit -= limit > 0) {
    const size_t match = find(string.view(), old, from);
    if (match == kNotFound) break;
    result.append(string, copied, match);
    if (replacement.spans().empty()) {
      result.append(replacement.view(), string.source_at(match));
    } else {
      result.append(replacement);
    }
    from = copied = match + old.size();
    if (from == string.size() && old.empty()) break;
    if (old.empty()) next_code_point(string.view(), from);
  }
  result.append(string, copied, string.size());
  return result;
}

Text change_case(const Text& string, Casing casing) {
  Text result;
  char32_t previous = ' ';
  for (size_t offset = 0; offset < string.size();) {
    const Case target = case_after(previous, offset == 0, casing);
    result.append(case_at(string.view(), offset, target), string.source_at(offset));
    previous = next_code_point(string.view(), offset);
  }
  return result;
}

Text join(const List& items, const Text& separator) {
  Text result;
  for (const Value& item : items) {
    if (&item != items.data()) result.append(separator);
    print(item, result);
  }
  return result;
}

Value escape(const Value& value) {
  if (value.is_markup()) return value;
  Text result;
  append_escaped(to_text(value), result, [](char32_t c) -> std::string {
    if (c == '"' || c == '\'') return text("&#{};", static_cast<int>(c));
    return c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : "";
  });
  return Value::markup(std::move(result));
}

}  // namespace reprise::jinja
