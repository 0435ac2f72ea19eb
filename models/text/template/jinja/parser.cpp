#include "models/text/template/jinja/parser.h"

#include <initializer_list>
#include <utility>

#include "models/text/template/jinja/expression_parser.h"
#include "models/text/template/jinja/limits.h"

namespace reprise::jinja {
namespace {

class StatementParser {
 public:
  StatementParser(std::span<const Token> tokens, int& line) : tokens_(tokens, line), line_(line) {}

  Body run() {
    Body result = statements({});
    if (!expressions_.unknown().empty()) {
      const auto& first = expressions_.unknown().front();
      line_ = first.line;
      refuse_builtin(first.category, first.name);
    }
    return result;
  }

 private:
  using Node = decltype(Statement::node);
  using Words = std::initializer_list<std::string_view>;

  // Stops inside the tag that one of `ends` opens, before that word.
  Body statements(Words ends) {
    const DepthGuard guard(depth_, kMaxNesting, "blocks are nested");
    const int opened = line_;
    Body body;
    while (!tokens_.at(TokenKind::kEnd)) {
      const Token& token = tokens_.next();
      if (token.kind == TokenKind::kData) {
        auto data = std::make_unique<Expression>(Literal{Value(token.spelling)}, token.line);
        body.push_back({Output{std::move(data)}, token.line});
        continue;
      }
      const bool is_output = token.kind == TokenKind::kOutputBegin;
      for (const std::string_view end : ends) {
        if (!is_output && tokens_.at(end)) return body;
      }
      body.push_back({is_output ? Output{expressions_.tuple()} : statement(), token.line});
      tokens_.expect_tag_end();
    }
    line_ = opened;
    if (ends.size() != 0) fail("this block has no '{}'", *ends.begin());
    return body;
  }

  // Ends the opening tag, then reads as `statements` does.
  Body block(Words ends) {
    tokens_.take(":");
    tokens_.expect_tag_end();
    return statements(ends);
  }

  Body closed_block(std::string_view end) {
    Body body = block({end});
    tokens_.next();
    return body;
  }

  // A body that Jinja compiles to a function, so that `break` cannot leave it.
  Body function_block(std::string_view end) {
    const int outer_loops = std::exchange(loops_, 0);
    Body body = closed_block(end);
    loops_ = outer_loops;
    return body;
  }

  Node statement() {
    const std::string& word = tokens_.expect_name();
    if (word == "if") return if_statement();
    if (word == "for") return for_statement();
    if (word == "set") return set_statement();
    if (word == "macro") return macro_statement();
    if (word == "call") return call_statement();
    if (word == "with") return with_statement();
    if (word == "filter") return Capture{std::nullopt, filters(), closed_block("endfilter")};
    if (word == "generation") return Scoped{{}, function_block("endgeneration")};
    if (word == "print") return Output{expressions_.expression()};
    if (word == "break" || word == "continue") {
      if (loops_ == 0) fail("'{}' is outside a loop", word);
      return word == "break" ? Flow::kBreak : Flow::kContinue;
    }
    if (word.starts_with("end") || word == "else" || word == "elif") fail("unexpected '{}'", word);
    fail("the tag '{}' is not supported", word);
  }

  If if_statement() {
    const size_t known = expressions_.unknown().size();
    If result;
    do {
      ExpressionPtr condition = expressions_.tuple(false);
      result.branches.emplace_back(std::move(condition), block({"endif", "elif", "else"}));
    } while (tokens_.take("elif"));
    if (tokens_.next().spelling == "else") {
      result.branches.emplace_back(nullptr, closed_block("endif"));
    }
    expressions_.unknown().resize(known);
    return result;
  }

  For for_statement() {
    For result{.target = targets()};
    tokens_.expect("in");
    result.items = expressions_.tuple(false);
    if (tokens_.take("if")) result.condition = expressions_.expression();
    if (tokens_.take("recursive")) fail("a 'recursive' loop is not supported");
    ++loops_;
    result.body = block({"endfor", "else"});
    --loops_;
    if (tokens_.next().spelling == "else") result.otherwise = closed_block("endfor");
    return result;
  }

  Node set_statement() {
    Target target = targets();
    if (tokens_.take("=")) return Assignment{std::move(target), expressions_.tuple()};
    return Capture{std::move(target), tokens_.take("|") ? filters() : std::vector<BuiltinCall>(),
                   closed_block("endset")};
  }

  Scoped with_statement() {
    Scoped result;
    while (!tokens_.at(TokenKind::kTagEnd)) {
      if (!result.assignments.empty()) tokens_.expect(",");
      Target target = targets();
      tokens_.expect("=");
      result.assignments.push_back({std::move(target), expressions_.expression()});
    }
    result.body = closed_block("endwith");
    return result;
  }

  Macro macro_statement() {
    Macro macro{.name = Value(tokens_.expect_name())};
    tokens_.expect("(");
    read_parameters(macro);
    read_body(macro, "endmacro");
    return macro;
  }

  CallBlock call_statement() {
    CallBlock result{.caller = {.name = Value("caller")}};
    if (tokens_.take("(")) read_parameters(result.caller);
    result.call = expressions_.expression();
    if (!std::holds_alternative<Call>(result.call->node)) fail("'call' needs a macro call");
    read_body(result.caller, "endcall");
    return result;
  }

  void read_parameters(Macro& macro) {
    while (!tokens_.take(")")) {
      if (!macro.parameters.empty()) tokens_.expect(",");
      const Value name(tokens_.expect_name());
      macro.parameters.emplace_back(name, tokens_.take("=") ? expressions_.expression() : nullptr);
    }
  }

  void read_body(Macro& macro, std::string_view end) {
    const size_t start = tokens_.position();
    macro.body = function_block(end);
    for (const Token& token : tokens_.since(start)) {
      if (token.kind != TokenKind::kName) continue;
      macro.takes_varargs |= token.spelling == "varargs";
      macro.takes_kwargs |= token.spelling == "kwargs";
      macro.takes_caller |= token.spelling == "caller";
    }
  }

  std::vector<BuiltinCall> filters() {
    std::vector<BuiltinCall> chain;
    do {
      chain.push_back(expressions_.filter());
    } while (tokens_.take("|"));
    return chain;
  }

  Target targets() {
    Target first = target();
    if (!tokens_.at(",")) return first;
    Target tuple;
    tuple.parts.push_back(std::move(first));
    while (tokens_.take(",") && !tokens_.at(")")) tuple.parts.push_back(target());
    return tuple;
  }

  Target target() {
    if (tokens_.take("(")) {
      const DepthGuard guard(depth_, kMaxNesting, "targets are nested");
      Target inner = targets();
      tokens_.expect(")");
      return inner;
    }
    Target result{.name = Value(tokens_.expect_name())};
    if (tokens_.take(".")) result.attribute = Value(tokens_.expect_name());
    return result;
  }

  TokenStream tokens_;
  ExpressionParser expressions_{tokens_};
  int& line_;
  int depth_ = 0;
  int loops_ = 0;
};

}  // namespace

Program parse(std::string_view source, std::string_view origin) {
  if (source.size() > kMaxSourceBytes) {
    fail("{}: the template has {} bytes; the limit is {}", origin, grouped(source.size()),
         grouped(kMaxSourceBytes));
  }
  int line = 1;
  try {
    const std::vector<Token> tokens = tokenize(source, line);
    return {std::string(origin), StatementParser(tokens, line).run()};
  } catch (const Error& error) {
    fail("{}, line {}: {}", origin, line, error.what());
  }
}

}  // namespace reprise::jinja
