#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "kernels/support/format.h"
#include "models/text/template/jinja/lexer.h"
#include "models/text/template/jinja/printing.h"

namespace reprise::jinja {

/// The parsers' position in the tokens. It never moves past the end token.
class TokenStream {
 public:
  /// `line` follows the reading, so that the caller can place an error.
  TokenStream(std::span<const Token> tokens, int& line) : tokens_(tokens), line_(line) {}

  const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
  }
  bool at(TokenKind kind) const { return peek().kind == kind; }
  /// Whether a keyword or symbol comes next. A string of the same spelling is neither.
  bool at(std::string_view word, size_t ahead = 0) const {
    const Token& token = peek(ahead);
    return (token.kind == TokenKind::kName || token.kind == TokenKind::kSymbol) &&
           token.spelling == word;
  }

  const Token& next() {
    const Token& token = peek();
    line_ = token.line;
    position_ += token.kind != TokenKind::kEnd;
    return token;
  }
  bool take(std::string_view word) {
    const bool found = at(word);
    if (found) next();
    return found;
  }
  void expect(std::string_view word) {
    if (!take(word)) refuse(text("'{}'", word));
  }
  const std::string& expect_name() {
    if (!at(TokenKind::kName)) refuse("a name");
    return next().spelling;
  }
  void expect_tag_end() {
    if (!at(TokenKind::kTagEnd)) refuse("the end of the tag");
    ++tag_;
    next();
  }

  [[noreturn]] void refuse(std::string_view wanted) {
    if (next().kind == TokenKind::kEnd) fail("expected {}, found the end of the template", wanted);
    fail("expected {}, found '{}'", wanted, excerpt(tokens_[position_ - 1].spelling));
  }

  /// The line of the last token read.
  int line() const { return line_; }
  /// How many tags have ended.
  size_t tag() const { return tag_; }
  size_t position() const { return position_; }
  std::span<const Token> since(size_t start) const {
    return tokens_.subspan(start, position_ - start);
  }

 private:
  std::span<const Token> tokens_;
  int& line_;
  size_t position_ = 0;
  size_t tag_ = 0;
};

}  // namespace reprise::jinja
