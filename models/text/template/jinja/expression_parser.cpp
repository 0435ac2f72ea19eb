#include "models/text/template/jinja/expression_parser.h"

#include <charconv>

#include "models/text/template/jinja/limits.h"
#include "models/text/template/jinja/operators.h"

namespace reprise::jinja {
namespace {

constexpr const char* kNested = "an expression is nested";

Value logical_not(const Value& value) { return Value::boolean(!value.truthy()); }
Value unary_plus(const Value& value) { return multiply(negate(value), Value::integer(-1)); }

Value number_of(std::string digits) {
  std::erase(digits, '_');
  const char prefix = digits.size() > 2 && digits[0] == '0' ? digits[1] | 0x20 : 0;
  const int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
  const char* begin = digits.data() + (base == 10 ? 0 : 2);
  const char* end = digits.data() + digits.size();
  const auto whole = [&](std::from_chars_result r) { return r.ec == std::errc() && r.ptr == end; };
  if (base == 10 && digits.find_first_of(".eE") != std::string::npos) {
    if (double real = 0; whole(std::from_chars(begin, end, real))) return Value::real(real);
  } else if (int64_t integer = 0; whole(std::from_chars(begin, end, integer, base))) {
    return Value::integer(integer);
  }
  fail("'{}' is not a number that fits in 64 bits", excerpt(digits));
}

Comparison::Relation take_relation(TokenStream& tokens) {
  using V = const Value&;
  if (tokens.take("==")) return equal;
  if (tokens.take("!=")) return [](V a, V b) { return !equal(a, b); };
  if (tokens.take("<")) return less;
  if (tokens.take("<=")) return less_or_equal;
  if (tokens.take(">")) return [](V a, V b) { return less(b, a); };
  if (tokens.take(">=")) return [](V a, V b) { return less_or_equal(b, a); };
  if (tokens.take("in")) return [](V a, V b) { return contains(b, a); };
  if (tokens.at("in", 1) && tokens.take("not") && tokens.take("in")) {
    return [](V a, V b) { return !contains(b, a); };
  }
  return nullptr;
}

// `x is divisibleby 3` needs no parentheses.
bool at_bare_argument(const TokenStream& tokens) {
  if (tokens.at(TokenKind::kName)) {
    return !tokens.at("else") && !tokens.at("or") && !tokens.at("and");
  }
  return tokens.at(TokenKind::kString) || tokens.at(TokenKind::kNumber) || tokens.at("[") ||
         tokens.at("{");
}

}  // namespace

// A chain such as x|f|f|f makes a deep tree without any nesting, and its destructor recurses.
template <typename Node>
ExpressionPtr ExpressionParser::make(Node node) {
  if (tokens_.tag() != counted_tag_) size_ = 0;
  counted_tag_ = tokens_.tag();
  if (!std::is_same_v<Node, Literal> && ++size_ > kMaxTagSize) {
    fail("a tag has more than the limit of {} names and operators", grouped(kMaxTagSize));
  }
  return std::make_unique<Expression>(std::move(node), tokens_.line());
}

Expressions ExpressionParser::series(ExpressionPtr first, std::string_view separator,
                                     ExpressionPtr (ExpressionParser::*parse)()) {
  Expressions terms;
  terms.push_back(std::move(first));
  while (tokens_.take(separator)) terms.push_back((this->*parse)());
  return terms;
}

bool ExpressionParser::has_item(std::string_view closer, bool first) {
  if (!first && !tokens_.take(",") && !tokens_.at(closer)) tokens_.expect(closer);
  return !tokens_.take(closer);
}

ExpressionPtr ExpressionParser::tuple(bool conditional) {
  Expressions items;
  do {
    if (!items.empty() && (tokens_.at(TokenKind::kTagEnd) || tokens_.at(")"))) break;
    items.push_back(conditional ? expression() : disjunction());
    if (items.size() == 1 && !tokens_.at(",")) return std::move(items[0]);
  } while (tokens_.take(","));
  return make(SequenceDisplay{Kind::kTuple, std::move(items)});
}

ExpressionPtr ExpressionParser::expression() {
  const DepthGuard guard(depth_, kMaxNesting, kNested);
  const size_t known = unknown_.size();
  ExpressionPtr result = disjunction();
  while (tokens_.take("if")) {
    ExpressionPtr condition = disjunction();
    ExpressionPtr otherwise = tokens_.take("else") ? expression() : make(Literal{});
    result = make(Conditional{std::move(condition), std::move(result), std::move(otherwise)});
    unknown_.resize(known);
  }
  return result;
}

ExpressionPtr ExpressionParser::disjunction() {
  ExpressionPtr first = conjunction();
  if (!tokens_.at("or")) return first;
  return make(Logical{true, series(std::move(first), "or", &ExpressionParser::conjunction)});
}

ExpressionPtr ExpressionParser::conjunction() {
  ExpressionPtr first = negation();
  if (!tokens_.at("and")) return first;
  return make(Logical{false, series(std::move(first), "and", &ExpressionParser::negation)});
}

ExpressionPtr ExpressionParser::negation() {
  if (!tokens_.take("not")) return comparison();
  const DepthGuard guard(depth_, kMaxNesting, kNested);
  return make(Unary{logical_not, negation()});
}

ExpressionPtr ExpressionParser::comparison() {
  Comparison chain{sum(), {}};
  while (const auto relation = take_relation(tokens_)) chain.links.emplace_back(relation, sum());
  return chain.links.empty() ? std::move(chain.first) : make(std::move(chain));
}

ExpressionPtr ExpressionParser::sum() {
  ExpressionPtr left = concatenation();
  while (tokens_.at("+") || tokens_.at("-")) {
    left = tokens_.take("-")
               ? make(Binary{subtract, std::move(left), concatenation()})
               : make(Sum{add, series(std::move(left), "+", &ExpressionParser::concatenation)});
  }
  return left;
}

ExpressionPtr ExpressionParser::concatenation() {
  ExpressionPtr first = product();
  if (!tokens_.at("~")) return first;
  return make(Sum{concatenate, series(std::move(first), "~", &ExpressionParser::product)});
}

ExpressionPtr ExpressionParser::product() {
  ExpressionPtr left = exponentiation();
  while (const auto apply = tokens_.take("*")    ? multiply
                            : tokens_.take("/")  ? divide
                            : tokens_.take("//") ? floor_divide
                            : tokens_.take("%")  ? modulo
                                                 : nullptr) {
    left = make(Binary{apply, std::move(left), exponentiation()});
  }
  return left;
}

ExpressionPtr ExpressionParser::exponentiation() {
  ExpressionPtr left = filtered();
  while (tokens_.take("**")) left = make(Binary{power, std::move(left), filtered()});
  return left;
}

ExpressionPtr ExpressionParser::filtered() {
  ExpressionPtr subject = signed_operand();
  while (true) {
    if (tokens_.take("|")) {
      subject = make(Application{std::move(subject), filter()});
    } else if (tokens_.take("is")) {
      subject = test(std::move(subject));
    } else {
      return subject;
    }
  }
}

ExpressionPtr ExpressionParser::signed_operand() {
  const auto apply = tokens_.take("-") ? negate : tokens_.take("+") ? unary_plus : nullptr;
  if (apply == nullptr) return postfix(primary());
  const DepthGuard guard(depth_, kMaxNesting, kNested);
  return make(Unary{apply, signed_operand()});
}

ExpressionPtr ExpressionParser::postfix(ExpressionPtr object) {
  while (true) {
    if (tokens_.take("[")) {
      object = subscript(std::move(object));
    } else if (tokens_.take("(")) {
      object = make(Call{std::move(object), arguments()});
    } else if (!tokens_.take(".")) {
      return object;
    } else if (tokens_.at(TokenKind::kNumber)) {
      object = make(Subscript{std::move(object), primary()});
    } else {
      object = make(Attribute{std::move(object), Value(tokens_.expect_name())});
    }
  }
}

ExpressionPtr ExpressionParser::subscript(ExpressionPtr object) {
  const auto bound = [&] {
    return tokens_.at(":") || tokens_.at("]") ? make(Literal{Value::none()}) : expression();
  };
  ExpressionPtr start = bound();
  if (tokens_.take("]")) return make(Subscript{std::move(object), std::move(start)});
  if (!tokens_.take(":")) tokens_.expect("]");
  ExpressionPtr stop = bound();
  tokens_.take(":");
  ExpressionPtr step = bound();
  tokens_.expect("]");
  return make(Slice{std::move(object), std::move(start), std::move(stop), std::move(step)});
}

BuiltinCall ExpressionParser::builtin(const char* category,
                                      Builtin (*find_named)(std::string_view)) {
  const std::string& name = tokens_.expect_name();
  const Builtin function = find_named(name);
  if (function == nullptr) unknown_.push_back({category, name, tokens_.line()});
  return {category, name, function, tokens_.take("(") ? arguments() : ArgumentList()};
}

BuiltinCall ExpressionParser::filter() { return builtin("filter", find_filter); }

ExpressionPtr ExpressionParser::test(ExpressionPtr subject) {
  const bool negated = tokens_.take("not");
  const bool parenthesised = tokens_.at("(", 1);
  BuiltinCall call = builtin("test", find_test);
  if (!parenthesised && at_bare_argument(tokens_)) {
    call.arguments.positional.push_back(postfix(primary()));
  }
  ExpressionPtr result = make(Application{std::move(subject), std::move(call)});
  return negated ? make(Unary{logical_not, std::move(result)}) : std::move(result);
}

ArgumentList ExpressionParser::arguments() {
  ArgumentList list;
  for (bool first = true; has_item(")", first); first = false) {
    if (tokens_.take("*")) {
      list.more_positional = expression();
    } else if (tokens_.take("**")) {
      list.more_named = expression();
    } else if (tokens_.at("=", 1)) {
      const Value name(tokens_.expect_name());
      tokens_.next();
      list.named.emplace_back(name, expression());
    } else if (list.named.empty() && !list.more_positional && !list.more_named) {
      list.positional.push_back(expression());
    } else {
      tokens_.refuse("a named argument");
    }
  }
  return list;
}

ExpressionPtr ExpressionParser::primary() {
  if (tokens_.take("true") || tokens_.take("True")) return make(Literal{Value::boolean(true)});
  if (tokens_.take("false") || tokens_.take("False")) return make(Literal{Value::boolean(false)});
  if (tokens_.take("none") || tokens_.take("None")) return make(Literal{Value::none()});
  if (tokens_.at(TokenKind::kName)) return make(Variable{Value(tokens_.next().spelling)});
  if (tokens_.at(TokenKind::kNumber)) return make(Literal{number_of(tokens_.next().spelling)});
  if (!tokens_.at(TokenKind::kString)) return display();
  Text joined;
  while (tokens_.at(TokenKind::kString)) joined.append(tokens_.next().spelling);
  return make(Literal{Value(std::move(joined))});
}

ExpressionPtr ExpressionParser::display() {
  if (tokens_.take("[")) {
    Expressions items;
    while (has_item("]", items.empty())) items.push_back(expression());
    return make(SequenceDisplay{Kind::kList, std::move(items)});
  }
  if (tokens_.take("{")) {
    MappingDisplay mapping;
    while (has_item("}", mapping.entries.empty())) {
      ExpressionPtr key = expression();
      tokens_.expect(":");
      mapping.entries.emplace_back(std::move(key), expression());
    }
    return make(std::move(mapping));
  }
  if (!tokens_.take("(")) tokens_.refuse("an expression");
  ExpressionPtr inner = tokens_.at(")") ? make(SequenceDisplay{Kind::kTuple, {}}) : tuple();
  tokens_.expect(")");
  return inner;
}

}  // namespace reprise::jinja
