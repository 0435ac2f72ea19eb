#include "models/text/template/jinja/lexer.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>

#include "kernels/support/format.h"
#include "models/text/template/jinja/limits.h"
#include "models/text/template/jinja/printing.h"
#include "models/text/template/jinja/unicode.h"

namespace reprise::jinja {
namespace {

constexpr size_t kNone = std::string_view::npos;

bool is_ascii_digit(char c) { return c >= '0' && c <= '9'; }
bool is_name_part(char32_t c) { return c == '_' || is_letter(c) || is_digit(c); }

// Every kind of line end becomes \n, and one at the very end is dropped.
std::string normalise_line_ends(std::string_view source) {
  std::string result;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) != "\r\n") result += source[i] == '\r' ? '\n' : source[i];
  }
  if (result.ends_with('\n')) result.pop_back();
  return result;
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : source_(source), line_(line) {}

  std::vector<Token> run() {
    for (size_t open = next_tag(at_); open != kNone; open = next_tag(at_)) {
      const char kind = source_[open + 1];
      read_data(open);
      if (kind == '#') {
        skip_comment();
      } else if (kind == '%' && take_word("raw")) {
        read_raw();
      } else {
        read_tag(kind == '%');
      }
    }
    emit(TokenKind::kData, source_.substr(at_));
    move_to(source_.size());
    emit(TokenKind::kEnd, "");
    return std::move(tokens_);
  }

 private:
  char peek(size_t offset) const { return offset < source_.size() ? source_[offset] : '\0'; }
  std::string_view rest() const { return source_.substr(at_); }
  size_t sign_size(size_t offset) const { return peek(offset) == '-' || peek(offset) == '+'; }

  void move_to(size_t offset) {
    line_ += std::count(source_.begin() + at_, source_.begin() + offset, '\n');
    at_ = offset;
  }

  void emit(TokenKind kind, std::string_view spelling) {
    if (kind == TokenKind::kData && spelling.empty()) return;
    tokens_.push_back({kind, std::string(spelling), line_});
  }

  void emit_until(TokenKind kind, size_t end) {
    emit(kind, source_.substr(at_, end - at_));
    move_to(end);
  }

  size_t next_tag(size_t from) const {
    size_t open = source_.find('{', from);
    while (open != kNone && std::string_view("{%#").find(peek(open + 1)) == kNone) {
      open = source_.find('{', open + 1);
    }
    return open;
  }

  // Emits the text before the tag at `open`, and moves inside that tag.
  void read_data(size_t open) {
    std::string_view data = source_.substr(at_, open - at_);
    if (peek(open + 2) == '-') {
      data = without_trailing_space(data);
    } else if (peek(open + 2) != '+' && peek(open + 1) != '{') {
      const size_t line_start = data.rfind('\n') + 1;
      const bool starts_line = line_start > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && skip_space(data, line_start) == data.size()) {
        data = data.substr(0, line_start);
      }
    }
    emit(TokenKind::kData, data);
    move_to(open + 2 + sign_size(open + 2));
  }

  // Moves past `closer` with its sign and the white space that it removes, if it comes next.
  bool take_closer(std::string_view closer, bool trims_line_end) {
    const char sign = sign_size(at_) != 0 ? peek(at_) : '\0';
    const size_t begin = at_ + sign_size(at_);
    if (source_.substr(begin, 2) != closer || (sign == '+' && closer == "}}")) return false;
    size_t end = begin + 2;
    if (sign == '-') end = skip_space(source_, end);
    if (sign == '\0' && trims_line_end && peek(end) == '\n') ++end;
    move_to(end);
    return true;
  }

  // The offset after `word`, if from `offset` on a statement holds nothing but that word.
  std::optional<size_t> match_word(size_t offset, std::string_view word) const {
    offset = skip_space(source_, offset);
    if (!source_.substr(offset).starts_with(word)) return std::nullopt;
    offset = skip_space(source_, offset + word.size());
    if (source_.substr(offset + sign_size(offset), 2) != "%}") return std::nullopt;
    return offset;
  }

  bool take_word(std::string_view word) {
    const std::optional<size_t> end = match_word(at_, word);
    if (end) move_to(*end);
    return end && take_closer("%}", word != "raw");
  }

  void read_raw() {
    size_t open = source_.find("{%", at_);
    while (open != kNone && !match_word(open + 2 + sign_size(open + 2), "endraw")) {
      open = source_.find("{%", open + 2);
    }
    if (open == kNone) fail("'raw' has no 'endraw'");
    read_data(open);
    take_word("endraw");
  }

  void skip_comment() {
    const size_t close = source_.find("#}", at_);
    if (close == kNone) fail("a comment is not closed");
    move_to(close > at_ ? close - sign_size(close - 1) : close);
    take_closer("#}", true);
  }

  void read_tag(bool statement) {
    const std::string_view closer = statement ? "%}" : "}}";
    emit(statement ? TokenKind::kStatementBegin : TokenKind::kOutputBegin, statement ? "{%" : "{{");
    open_brackets_ = 0;
    for (move_to(skip_space(source_, at_)); true; move_to(skip_space(source_, at_))) {
      if (rest().empty()) fail("a tag is not closed with '{}'", closer);
      const int line = line_;
      if (open_brackets_ == 0 && take_closer(closer, statement)) {
        tokens_.push_back({TokenKind::kTagEnd, std::string(closer), line});
        return;
      }
      read_token();
    }
  }

  void read_token() {
    const char c = peek(at_);
    if (c == '\'' || c == '"') return read_string(c);
    if (is_ascii_digit(c)) return emit_until(TokenKind::kNumber, number_end());
    if (const size_t end = name_end(); end > at_) {
      if (end - at_ > kMaxNameBytes) fail("a name is longer than {} bytes", kMaxNameBytes);
      return emit_until(TokenKind::kName, end);
    }
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (rest().starts_with(pair)) return emit_until(TokenKind::kSymbol, at_ + 2);
    }
    open_brackets_ += (c == '(' || c == '[' || c == '{') - (c == ')' || c == ']' || c == '}');
    if (open_brackets_ < 0 || std::string_view("+-*/%~()[]{}<>=.:|,").find(c) == kNone) {
      fail("unexpected '{}'", excerpt(rest(), 10));
    }
    emit_until(TokenKind::kSymbol, at_ + 1);
  }

  size_t name_end() const {
    size_t end = at_;
    for (size_t next = at_;
         next < source_.size() && is_name_part(next_code_point(source_, next));) {
      end = next;
    }
    return end;
  }

  size_t digits_end(size_t offset) const {
    while (is_ascii_digit(peek(offset + (peek(offset) == '_')))) ++offset;
    return offset;
  }

  size_t number_end() const {
    if (peek(at_) == '0' && std::string_view("xXoObB").find(peek(at_ + 1)) != kNone) {
      return name_end();
    }
    size_t end = digits_end(at_);
    if (source_[at_ - 1] == '.') return end;  // `pairs.0.1` is two lookups.
    if (peek(end) == '.' && is_ascii_digit(peek(end + 1))) end = digits_end(end + 1);
    const size_t exponent = end + 1 + sign_size(end + 1);
    const bool has_exponent = (peek(end) | 0x20) == 'e' && is_ascii_digit(peek(exponent));
    return has_exponent ? digits_end(exponent) : end;
  }

  void read_string(char quote) {
    std::string value;
    size_t i = at_ + 1;
    while (i < source_.size() && source_[i] != quote) {
      const char c = source_[i++];
      if (c == '\\') {
        value += read_escape(i);
      } else {
        value += c;
      }
    }
    if (i >= source_.size()) fail("a string is not closed");
    emit(TokenKind::kString, value);
    move_to(i + 1);
  }

  // Python's escapes. `i` is just past the backslash.
  std::string read_escape(size_t& i) const {
    const char c = peek(i);
    if (const size_t simple = std::string_view("\\'\"abfnrtv\n").find(c); simple != kNone) {
      ++i;
      return std::string(std::string_view("\\'\"\a\b\f\n\r\t\v").substr(simple, 1));
    }
    if (c == 'N') fail("the escape \\N{{name}} is not supported");
    const bool octal = c >= '0' && c <= '7';
    const size_t width = octal ? 3 : c == 'x' ? 2 : c == 'u' ? 4 : c == 'U' ? 8 : 0;
    if (width == 0) return "\\";
    i += !octal;
    const std::string_view digits = source_.substr(i, width);
    uint32_t code = 0;
    const size_t used =
        std::from_chars(digits.begin(), digits.end(), code, octal ? 8 : 16).ptr - digits.begin();
    if ((!octal && used < width) || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) {
      fail("the escape \\{}{} is not a character", c, digits.substr(0, used));
    }
    i += used;
    return to_utf8(code);
  }

  std::string_view source_;
  int& line_;
  size_t at_ = 0;
  int open_brackets_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source, int& line) {
  if (const size_t bad = find_invalid_utf8(source); bad != kNone) {
    line += std::count(source.begin(), source.begin() + bad, '\n');
    fail("byte {} is not valid UTF-8", grouped(bad));
  }
  const std::string normalised = normalise_line_ends(source);
  return Lexer(normalised, line).run();
}

}  // namespace reprise::jinja
