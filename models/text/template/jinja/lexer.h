#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace reprise::jinja {

enum class TokenKind {
  kData,            ///< Text between tags, after white-space control.
  kOutputBegin,     ///< {{
  kStatementBegin,  ///< {%
  kTagEnd,          ///< }} or %}
  kName,
  kString,  ///< With its escapes decoded.
  kNumber,
  kSymbol,
  kEnd,
};

struct Token {
  TokenKind kind;
  std::string spelling;
  int line;
};

/// Splits a template as Jinja does with `trim_blocks` and `lstrip_blocks`. The last token is kEnd.
/// `line` follows the reading, so that the caller can place an error.
std::vector<Token> tokenize(std::string_view source, int& line);

}  // namespace reprise::jinja
