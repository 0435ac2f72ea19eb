#pragma once

#include "models/text/template/jinja/syntax.h"
#include "models/text/template/jinja/token_stream.h"

namespace reprise::jinja {

/// Jinja's expression grammar by recursive descent, from the loosest binding to the tightest.
class ExpressionParser {
 public:
  /// A filter or test that does not exist.
  struct Unknown {
    const char* category;
    std::string name;
    int line;
  };

  explicit ExpressionParser(TokenStream& tokens) : tokens_(tokens) {}

  /// One expression, or several with commas as a tuple. Where an `if` follows that is not the
  /// expression's own, `conditional` is false.
  ExpressionPtr tuple(bool conditional = true);
  ExpressionPtr expression();
  BuiltinCall filter();

  /// Jinja lets an unknown name pass under a condition, so whoever parses one drops its names.
  std::vector<Unknown>& unknown() { return unknown_; }

 private:
  ExpressionPtr disjunction();
  ExpressionPtr conjunction();
  ExpressionPtr negation();
  ExpressionPtr comparison();
  ExpressionPtr sum();
  ExpressionPtr concatenation();
  ExpressionPtr product();
  ExpressionPtr exponentiation();
  ExpressionPtr filtered();
  ExpressionPtr signed_operand();
  ExpressionPtr postfix(ExpressionPtr object);
  ExpressionPtr subscript(ExpressionPtr object);
  ExpressionPtr test(ExpressionPtr subject);
  ExpressionPtr primary();
  ExpressionPtr display();

  /// `first`, then what `parse` reads after each `separator`.
  Expressions series(ExpressionPtr first, std::string_view separator,
                     ExpressionPtr (ExpressionParser::*parse)());
  /// Whether another item comes before `closer`. Reads the comma, and at the end the closer.
  bool has_item(std::string_view closer, bool first);
  ArgumentList arguments();
  BuiltinCall builtin(const char* category, Builtin (*find_named)(std::string_view));
  template <typename Node>
  ExpressionPtr make(Node node);

  TokenStream& tokens_;
  std::vector<Unknown> unknown_;
  int depth_ = 0;
  size_t counted_tag_ = 0;
  int size_ = 0;
};

}  // namespace reprise::jinja
