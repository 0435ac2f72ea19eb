#include "models/text/template/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>

#include "kernels/support/format.h"
#include "models/text/template/jinja/formatting.h"
#include "models/text/template/jinja/limits.h"
#include "models/text/template/jinja/printing.h"
#include "models/text/template/jinja/strings.h"

namespace reprise::jinja {
namespace {

[[noreturn]] void refuse_operands(std::string_view symbol, const Value& left, const Value& right) {
  if (left.is(Kind::kUndefined)) left.refuse("an operand");
  if (right.is(Kind::kUndefined)) right.refuse("an operand");
  fail("'{}' cannot be applied to {} and {}", symbol, left.type_name(), right.type_name());
}

void check_overflow(bool overflowed) {
  if (overflowed) fail("an integer does not fit in 64 bits");
}

// Refuses operands that are not both numbers.
bool both_integral(std::string_view symbol, const Value& left, const Value& right) {
  if (!left.is_number() || !right.is_number()) refuse_operands(symbol, left, right);
  return left.is_integral() && right.is_integral();
}

bool is_extensible(const Value& value) {
  return value.is(Kind::kString) || value.is(Kind::kList) || value.is(Kind::kTuple);
}

std::partial_ordering order(const Value& left, const Value& right) {
  Budget::step();
  if (left.is_integral() && right.is_integral()) return left.as_integer() <=> right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_real() <=> right.as_real();
  if (left.kind() != right.kind() || !is_extensible(left)) refuse_operands("<", left, right);
  if (left.is(Kind::kString)) {
    Budget::read(std::min(left.as_text().size(), right.as_text().size()));
    return left.as_view() <=> right.as_view();
  }
  const List& a = left.as_items();
  const List& b = right.as_items();
  const auto [x, y] = std::mismatch(a.begin(), a.end(), b.begin(), b.end(), equal);
  return x == a.end() || y == b.end() ? a.size() <=> b.size() : order(*x, *y);
}

bool equal_mappings(const Mapping& left, const Mapping& right) {
  if (&left == &right) return true;
  if (left.entries().size() != right.entries().size()) return false;
  return std::all_of(left.entries().begin(), left.entries().end(), [&](const auto& entry) {
    const Value* other = right.find(entry.first);
    return other != nullptr && equal(entry.second, *other);
  });
}

Value repeat(const Value& unit, int64_t count) {
  Value result = unit.is(Kind::kString) ? Value("") : Value(List(), unit.kind());
  // Doubling keeps the steps few.
  for (Value block = unit; count > 0; count /= 2) {
    if (count % 2 == 1) result.extend(block);
    if (count > 1) block.extend(Value(block));
  }
  return result;
}

// The quotient rounds down, so the remainder has the divisor's sign.
std::pair<Value, Value> divide_down(std::string_view symbol, const Value& left,
                                    const Value& right) {
  const bool integral = both_integral(symbol, left, right);
  if (right.as_real() == 0) fail("division by zero");
  if (integral) {
    const int64_t a = left.as_integer();
    const int64_t b = right.as_integer();
    if (b == -1) return {negate(left), Value::integer(0)};
    const bool adjust = a % b != 0 && (a < 0) != (b < 0);
    return {Value::integer(a / b - adjust), Value::integer(a % b + (adjust ? b : 0))};
  }
  const double a = left.as_real();
  const double b = right.as_real();
  double rest = std::fmod(a, b);
  if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
  return {Value::real(std::copysign(std::round((a - rest) / b), a / b)),
          Value::real(std::copysign(rest, b))};
}

}  // namespace

bool equal(const Value& left, const Value& right) {
  Budget::step();
  if (left.is_number() && right.is_number()) return std::is_eq(order(left, right));
  if (left.kind() != right.kind()) return false;
  switch (left.kind()) {
    case Kind::kUndefined:
    case Kind::kNone:
      return true;
    case Kind::kString:
      return left.as_text().size() == right.as_text().size() && std::is_eq(order(left, right));
    case Kind::kMapping:
      return equal_mappings(left.as_mapping(), right.as_mapping());
    case Kind::kNamespace:
      return &left.as_namespace() == &right.as_namespace();
    case Kind::kKeys:
    case Kind::kItems:
      return left.length() == right.length() &&
             std::all_of(left.as_items().begin(), left.as_items().end(),
                         [&](const Value& item) { return contains(right, item); });
    default:
      return left.is_indexable() && std::ranges::equal(left.as_items(), right.as_items(), equal);
  }
}

bool less(const Value& left, const Value& right) { return std::is_lt(order(left, right)); }

bool less_or_equal(const Value& left, const Value& right) {
  return std::is_lteq(order(left, right));
}

bool contains(const Value& container, const Value& item) {
  if (container.is(Kind::kString)) return find(container.as_view(), item.as_view()) != kNotFound;
  if (container.is(Kind::kMapping)) return container.as_mapping().find(item) != nullptr;
  const Value items = container.iterate();
  return std::any_of(items.as_items().begin(), items.as_items().end(),
                     [&](const Value& candidate) { return equal(candidate, item); });
}

Value add(Value left, const Value& right) {
  if (left.kind() == right.kind() && is_extensible(left)) {
    if (right.is_markup()) left = escape(left);
    left.extend(left.is_markup() ? escape(right) : right);
    return left;
  }
  if (!both_integral("+", left, right)) return Value::real(left.as_real() + right.as_real());
  int64_t sum = 0;
  check_overflow(__builtin_add_overflow(left.as_integer(), right.as_integer(), &sum));
  return Value::integer(sum);
}

Value concatenate(Value left, const Value& right) {
  if (left.is_markup() || !left.is(Kind::kString)) left = Value(to_text(left));
  left.extend(to_string(right));
  return left;
}

Value subtract(const Value& left, const Value& right) {
  if (!both_integral("-", left, right)) return Value::real(left.as_real() - right.as_real());
  int64_t difference = 0;
  check_overflow(__builtin_sub_overflow(left.as_integer(), right.as_integer(), &difference));
  return Value::integer(difference);
}

Value multiply(const Value& left, const Value& right) {
  if (is_extensible(left) && right.is_integral()) return repeat(left, right.as_integer());
  if (is_extensible(right) && left.is_integral()) return repeat(right, left.as_integer());
  if (!both_integral("*", left, right)) return Value::real(left.as_real() * right.as_real());
  int64_t product = 0;
  check_overflow(__builtin_mul_overflow(left.as_integer(), right.as_integer(), &product));
  return Value::integer(product);
}

Value divide(const Value& left, const Value& right) {
  both_integral("/", left, right);
  if (right.as_real() == 0) fail("division by zero");
  return Value::real(left.as_real() / right.as_real());
}

Value floor_divide(const Value& left, const Value& right) {
  return divide_down("//", left, right).first;
}

Value modulo(const Value& left, const Value& right) {
  if (left.is(Kind::kString)) return Value(format_percent(left.as_text(), right));
  return divide_down("%", left, right).second;
}

Value power(const Value& left, const Value& right) {
  if (!both_integral("**", left, right) || right.as_integer() < 0) {
    const double result = std::pow(left.as_real(), right.as_real());
    if (!std::isfinite(result)) fail("'**' has no finite real result");
    return Value::real(result);
  }
  Value result = Value::integer(1);
  Value square = left;
  for (int64_t exponent = right.as_integer(); exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = multiply(result, square);
    if (exponent > 1) square = multiply(square, square);
  }
  return result;
}

Value negate(const Value& number) {
  return number.is_integral() ? subtract(Value::integer(0), number)
                              : Value::real(-number.as_real());
}

int64_t truncate(double number) {
  check_overflow(!(std::abs(number) < 0x1p63));
  return static_cast<int64_t>(number);
}

}  // namespace reprise::jinja
