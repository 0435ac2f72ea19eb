#include "models/text/template/jinja/formatting.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "kernels/support/format.h"
#include "models/text/template/jinja/limits.h"
#include "models/text/template/jinja/operators.h"
#include "models/text/template/jinja/printing.h"
#include "models/text/template/jinja/strings.h"
#include "models/text/template/jinja/unicode.h"

namespace reprise::jinja {
namespace {

// What the two formatting languages have in common: [alignment][0][width][.precision][type].
struct Field {
  char align = 0;
  bool zeros = false;
  size_t width = 0;
  std::optional<size_t> precision;
  char type = 0;
};

bool take(std::string_view& rest, char c) {
  if (!rest.starts_with(c)) return false;
  rest.remove_prefix(1);
  return true;
}

std::optional<size_t> take_number(std::string_view& rest) {
  uint8_t number = 0;
  const auto [end, error] = std::from_chars(rest.begin(), rest.end(), number);
  if (error == std::errc::result_out_of_range) fail("a number in a format is above 255");
  if (error != std::errc()) return std::nullopt;
  rest.remove_prefix(end - rest.begin());
  return number;
}

Field take_field(std::string_view& rest, char align) {
  Field field{.align = align, .zeros = take(rest, '0')};
  field.width = take_number(rest).value_or(0);
  if (take(rest, '.')) field.precision = take_number(rest).value_or(0);
  for (const char type : std::string_view("srdixfeg")) {
    if (field.type == 0 && take(rest, type)) field.type = type;
  }
  return field;
}

[[noreturn]] void refuse_pattern(const Text& pattern) {
  fail("the format '{}' is not supported", excerpt(pattern.view()));
}

Text convert(const Value& value, const Field& field) {
  const size_t digits = field.precision.value_or(6);
  Budget::step(digits);
  if (field.type == 'f') return Text(text("{:.{}f}", value.as_real(), digits));
  if (field.type == 'e') return Text(text("{:.{}e}", value.as_real(), digits));
  if (field.type == 'g') return Text(text("{:.{}g}", value.as_real(), digits));
  if (field.type == 'x') return Text(text("{:x}", value.as_integer()));
  if (field.type == 'd' || field.type == 'i') {
    return Text(text("{}", value.is_integral() ? value.as_integer() : truncate(value.as_real())));
  }
  Text result;
  (field.type == 'r' ? print_repr : print)(value, result);
  return field.precision ? result.slice(0, byte_offset(result.view(), digits)) : result;
}

void append_field(const Value& value, const Field& field, Text& out) {
  const Text body = convert(value, field);
  const size_t padding = field.width - std::min(field.width, count_code_points(body.view()));
  const char align = field.align != 0 ? field.align : value.is_number() ? '>' : '<';
  const size_t before = align == '>' ? padding : align == '^' ? padding / 2 : 0;
  const bool zeros = field.zeros && value.is_number();
  const size_t sign = zeros && body.view().starts_with('-');
  out.append(body, 0, sign);
  out.append(std::string(before, zeros ? '0' : ' '));
  out.append(body, sign, body.size());
  out.append(std::string(padding - before, ' '));
}

// Copies the pattern up to the next of `specials`, and says whether there is one.
bool copy_until(std::string_view specials, const Text& pattern, std::string_view& rest, Text& out) {
  const size_t begin = pattern.size() - rest.size();
  const size_t count = std::min(rest.find_first_of(specials), rest.size());
  Budget::read(count);
  out.append(pattern, begin, begin + count);
  rest.remove_prefix(count);
  return !rest.empty();
}

const Value& operand(const List& operands, size_t index) {
  if (index >= operands.size()) fail("a format needs more than {} arguments", operands.size());
  return operands[index];
}

const Value& operand(const Mapping& operands, std::string_view name) {
  const Value* found = operands.find(name);
  if (found == nullptr) fail("a format has no argument named '{}'", excerpt(name));
  return *found;
}

}  // namespace

Text format_percent(const Text& pattern, const Value& operands) {
  const Value tuple = operands.is(Kind::kTuple) ? operands : Value(List{operands});
  Text out;
  size_t used = 0;
  for (std::string_view rest = pattern.view(); copy_until("%", pattern, rest, out);) {
    rest.remove_prefix(1);
    if (take(rest, '%')) {
      out.append("%");
      continue;
    }
    const Value* value = nullptr;
    if (const size_t close = rest.starts_with('(') ? rest.find(')') : kNotFound;
        close != kNotFound) {
      value = &operand(operands.as_mapping(), rest.substr(1, close - 1));
      rest.remove_prefix(close + 1);
    }
    const Field field = take_field(rest, take(rest, '-') ? '<' : '>');
    if (field.type == 0) refuse_pattern(pattern);
    append_field(value != nullptr ? *value : operand(tuple.as_items(), used++), field, out);
  }
  if (used < tuple.length() && !operands.is(Kind::kMapping) && !operands.is(Kind::kList)) {
    fail("a format uses {} of its {} arguments", used, tuple.length());
  }
  return out;
}

Text format_braces(const Text& pattern, const Arguments& arguments) {
  Text out;
  size_t used = 0;
  for (std::string_view rest = pattern.view(); copy_until("{}", pattern, rest, out);) {
    if (rest.starts_with("{{") || rest.starts_with("}}")) {
      out.append(rest.substr(0, 1));
      rest.remove_prefix(2);
      continue;
    }
    if (!take(rest, '{')) refuse_pattern(pattern);
    const std::optional<size_t> index = take_number(rest);
    const std::string_view name = rest.substr(0, index ? 0 : rest.find_first_of("!:.[}"));
    rest.remove_prefix(name.size());
    Field field;
    if (take(rest, '!')) {
      field = take_field(rest, 0);
    } else if (take(rest, ':')) {
      const char align = take(rest, '<') ? '<' : take(rest, '>') ? '>' : take(rest, '^') ? '^' : 0;
      field = take_field(rest, align);
    }
    const Value& value = name.empty() ? operand(arguments.positional, index ? *index : used++)
                                      : operand(arguments.named, name);
    const bool untyped_precision = value.is_number() && field.precision && field.type == 0;
    if (!take(rest, '}') || untyped_precision) refuse_pattern(pattern);
    append_field(value, field, out);
  }
  return out;
}

}  // namespace reprise::jinja
