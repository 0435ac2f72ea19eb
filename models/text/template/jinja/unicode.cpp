#include "models/text/template/jinja/unicode.h"

#include <algorithm>
#include <array>

#include <utf8proc.h>

namespace reprise::jinja {
namespace {

constexpr char32_t kCapitalSigma = 0x3A3;
constexpr char32_t kDottedCapitalI = 0x130;

utf8proc_ssize_t decode(std::string_view bytes, size_t offset, utf8proc_int32_t& c) {
  return utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(bytes.data() + offset),
                          bytes.size() - offset, &c);
}

bool in_categories(char32_t c, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(c);
  return category >= first && category <= last;
}

bool is_case_ignorable(char32_t c) {
  const utf8proc_category_t category = utf8proc_category(c);
  return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
         category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
         category == UTF8PROC_CATEGORY_SK ||
         std::u32string_view(U"'.:\u00B7\u2018\u2019").find(c) != std::u32string_view::npos;
}

bool ends_word(std::string_view bytes, size_t begin, size_t end) {
  char32_t before = '.';
  while (begin > 0 && is_case_ignorable(before)) before = previous_code_point(bytes, begin);
  char32_t after = '.';
  while (end < bytes.size() && is_case_ignorable(after)) after = next_code_point(bytes, end);
  return is_cased(before) && !is_cased(after);
}

// utf8proc maps one code point to one. Those whose capital is several (sharp s, ligatures) are the
// small letters whose case folding is several, so the capital is built from the folding.
std::string capital_of(char32_t c, Case target) {
  std::array<utf8proc_int32_t, 4> folded{};
  const auto count =
      utf8proc_decompose_char(c, folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
  if (count < 2 || is_upper(c)) {
    return to_utf8(target == Case::kUpper ? utf8proc_toupper(c) : utf8proc_totitle(c));
  }
  std::string result;
  bool raise = true;
  for (int i = 0; i < count; ++i) {
    result += to_utf8(raise ? utf8proc_toupper(folded[i]) : folded[i]);
    raise = raise && (target == Case::kUpper || !is_cased(folded[i]));
  }
  return result;
}

}  // namespace

size_t find_invalid_utf8(std::string_view bytes) {
  for (size_t offset = 0; offset < bytes.size();) {
    utf8proc_int32_t c = 0;
    const utf8proc_ssize_t size = (bytes[offset] & 0x80) == 0 ? 1 : decode(bytes, offset, c);
    if (size < 0) return offset;
    offset += size;
  }
  return std::string_view::npos;
}

char32_t next_code_point(std::string_view bytes, size_t& offset) {
  if ((bytes[offset] & 0x80) == 0) return static_cast<unsigned char>(bytes[offset++]);
  utf8proc_int32_t c = 0;
  offset += std::max<utf8proc_ssize_t>(decode(bytes, offset, c), 1);
  return c;
}

char32_t previous_code_point(std::string_view bytes, size_t& offset) {
  --offset;
  while (offset > 0 && is_continuation_byte(bytes[offset])) --offset;
  size_t cursor = offset;
  return next_code_point(bytes, cursor);
}

size_t count_code_points(std::string_view bytes) {
  return bytes.size() - std::count_if(bytes.begin(), bytes.end(), is_continuation_byte);
}

std::string to_utf8(char32_t c) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const utf8proc_ssize_t size = utf8proc_encode_char(c, bytes.data());
  return {bytes.begin(), bytes.begin() + size};
}

bool is_line_break(char32_t c) {
  return (c >= '\n' && c <= '\r') || (c >= 0x1C && c <= 0x1E) || c == 0x85 || c == 0x2028 ||
         c == 0x2029;
}

bool is_space(char32_t c) {
  return c == '\t' || c == 0x1F || is_line_break(c) || utf8proc_category(c) == UTF8PROC_CATEGORY_ZS;
}

bool is_printable(char32_t c) {
  return c == ' ' || in_categories(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool is_letter(char32_t c) { return in_categories(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO); }
bool is_digit(char32_t c) { return utf8proc_category(c) == UTF8PROC_CATEGORY_ND; }
bool is_lower(char32_t c) { return utf8proc_category(c) == UTF8PROC_CATEGORY_LL; }
bool is_upper(char32_t c) { return utf8proc_category(c) == UTF8PROC_CATEGORY_LU; }
bool is_cased(char32_t c) { return in_categories(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LT); }

size_t skip_space(std::string_view bytes, size_t offset) {
  size_t next = offset;
  while (next < bytes.size() && is_space(next_code_point(bytes, next))) offset = next;
  return offset;
}

std::string_view without_trailing_space(std::string_view bytes) {
  size_t end = bytes.size();
  while (end > 0 && is_space(previous_code_point(bytes, end))) bytes = bytes.substr(0, end);
  return bytes;
}

std::string case_at(std::string_view bytes, size_t offset, Case target) {
  size_t end = offset;
  const char32_t c = next_code_point(bytes, end);
  if (target != Case::kLower) return capital_of(c, target);
  if (c == kDottedCapitalI) return "i\u0307";
  if (c == kCapitalSigma && ends_word(bytes, offset, end)) return "\u03C2";
  return to_utf8(utf8proc_tolower(c));
}

}  // namespace reprise::jinja
