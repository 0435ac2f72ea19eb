#include <algorithm>
#include <charconv>
#include <cmath>

#include "kernels/support/format.h"
#include "models/text/template/jinja/builtins.h"
#include "models/text/template/jinja/formatting.h"
#include "models/text/template/jinja/limits.h"
#include "models/text/template/jinja/operators.h"
#include "models/text/template/jinja/printing.h"
#include "models/text/template/jinja/strings.h"

// Filters of strings and numbers. Those of lists and mappings are in sequence_filters.cpp.
namespace reprise::jinja {
namespace {

Value like(const Value& original, Text result) {
  return original.is_markup() ? Value::markup(std::move(result)) : Value(std::move(result));
}

// An `indent` argument is a string or a number of spaces.
Value indentation(const Value& width) {
  return width.is(Kind::kString) ? width : multiply(Value(" "), width);
}

Value default_filter(const Value& value, const Arguments& arguments) {
  const auto [fallback, boolean] = arguments.bind("default_value", "boolean");
  if (boolean.truthy() ? value.truthy() : !value.is(Kind::kUndefined)) return value;
  return arguments.positional.empty() && fallback.is(Kind::kUndefined) ? Value("") : fallback;
}

Value tojson(const Value& value, const Arguments& arguments) {
  const auto [ensure_ascii, indent, separators, sort_keys] =
      arguments.bind("ensure_ascii", "indent", "separators", "sort_keys");
  JsonStyle style{.ensure_ascii = ensure_ascii.truthy(), .sort_keys = sort_keys.truthy()};
  if (!indent.is_absent()) {
    style.indent = indentation(indent);
    style.item_separator = Value(",");
  }
  if (!separators.is_absent()) {
    const Value pair = separators.iterate();
    if (pair.length() != 2) separators.refuse("two separators");
    style.item_separator = pair.as_items()[0];
    style.key_separator = pair.as_items()[1];
  }
  return Value(to_json(value, style));
}

Value trim(const Value& value, const Arguments& arguments) {
  return like(value, strip(to_string(value).as_text(), arguments.bind("chars")[0], Side::kBoth));
}

template <Casing To>
Value case_filter(const Value& value, const Arguments& arguments) {
  arguments.bind();
  return like(value, change_case(to_string(value).as_text(), To));
}

template <Value (*Convert)(const Value&)>
Value unary(const Value& value, const Arguments& arguments) {
  arguments.bind();
  return Convert(value);
}

Value safe(const Value& value) { return Value::markup(to_text(value)); }

Value absolute(const Value& value) {
  return std::signbit(value.as_real()) ? negate(value) : add(value, Value::integer(0));
}

Value replace_filter(const Value& value, const Arguments& arguments) {
  const auto [old, replacement, limit] = arguments.bind<2>("old", "new", "count");
  return Value(replace(to_string(value).as_text(), to_string(old).as_view(),
                       to_string(replacement).as_text(), integer_or(limit, -1)));
}

Value indent(const Value& value, const Arguments& arguments) {
  const auto [width, first, blank] = arguments.bind("width", "first", "blank");
  const Value prefix = indentation(width.is_absent() ? Value::integer(4) : width);
  const List lines = split_lines(add(value, Value("\n")).as_text(), true);
  Text result;
  for (const Value& line : lines) {
    const bool is_first = &line == lines.data();
    const Value body = split_lines(line.as_text(), false)[0];
    if (is_first ? first.truthy() : blank.truthy() || body.truthy()) print(prefix, result);
    print(body, result);
    if (&line != &lines.back())
      result.append("\n", line.as_text().source_at(body.as_text().size()));
  }
  return like(value, std::move(result));
}

Value format(const Value& value, const Arguments& arguments) {
  return Value(format_percent(to_text(value), arguments.named.entries().empty()
                                                  ? Value(arguments.positional, Kind::kTuple)
                                                  : Value(arguments.named)));
}

// Reads a string as Python's `int` and `float` do. `format` is from_chars' last argument.
template <typename Number, typename Format>
std::optional<Number> parse_number(const Value& value, Format format) {
  std::string digits(strip(value.as_text(), {}, Side::kBoth).view());
  Budget::read(digits.size());
  if (!digits.starts_with('_') && !digits.ends_with('_')) std::erase(digits, '_');
  const char* end = digits.data() + digits.size();
  Number number{};
  const auto result = std::from_chars(digits.data() + digits.starts_with('+'), end, number, format);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return number;
}

std::optional<double> real_of(const Value& value) {
  if (value.is_number() || value.is(Kind::kUndefined)) return value.as_real();
  if (value.is(Kind::kString)) return parse_number<double>(value, std::chars_format::general);
  return std::nullopt;
}

Value float_filter(const Value& value, const Arguments& arguments) {
  const auto [fallback] = arguments.bind("default");
  if (const auto number = real_of(value)) return Value::real(*number);
  return fallback.is(Kind::kUndefined) ? Value::real(0) : fallback;
}

Value int_filter(const Value& value, const Arguments& arguments) {
  const auto [fallback, given_base] = arguments.bind("default", "base");
  const int64_t base = integer_or(given_base, 10);
  if (value.is_integral()) return Value::integer(value.as_integer());
  if (value.is(Kind::kString) && base >= 2 && base <= 36) {
    if (const auto number = parse_number<int64_t, int>(value, base)) return Value::integer(*number);
  }
  if (const auto number = real_of(value); number && std::isfinite(*number)) {
    return Value::integer(truncate(*number));
  }
  return fallback.is(Kind::kUndefined) ? Value::integer(0) : fallback;
}

Value round_filter(const Value& value, const Arguments& arguments) {
  const auto [precision, given_method] = arguments.bind("precision", "method");
  const int64_t digits = integer_or(precision, 0);
  if (digits < 0 || digits > 20) fail("'round' takes 0 to 20 digits, not {}", digits);
  const std::string_view method = given_method.is_absent() ? "common" : given_method.as_view();
  if (method == "common") {
    if (value.is_integral()) return Value::integer(value.as_integer());
    // Printing rounds the exact binary value, as Python does.
    return Value::real(*real_of(Value(text("{:.{}f}", value.as_real(), digits))));
  }
  if (method != "floor" && method != "ceil") fail("'round' has no method '{}'", excerpt(method));
  const double scale = std::pow(10.0, digits);
  const double scaled = value.as_real() * scale;
  return Value::real(truncate(method == "ceil" ? std::ceil(scaled) : std::floor(scaled)) / scale);
}

constexpr NamedBuiltin kFilters[] = {
    {"default", default_filter},
    {"d", default_filter},
    {"tojson", tojson},
    {"string", unary<to_string>},
    {"safe", unary<safe>},
    {"escape", unary<escape>},
    {"e", unary<escape>},
    {"trim", trim},
    {"lower", case_filter<Casing::kLower>},
    {"upper", case_filter<Casing::kUpper>},
    {"capitalize", case_filter<Casing::kCapitalize>},
    {"title", case_filter<Casing::kTitleFilter>},
    {"replace", replace_filter},
    {"indent", indent},
    {"format", format},
    {"int", int_filter},
    {"float", float_filter},
    {"abs", unary<absolute>},
    {"round", round_filter},
};

}  // namespace

Builtin find_filter(std::string_view name) {
  const Builtin filter = find_builtin(kFilters, name);
  return filter != nullptr ? filter : find_sequence_filter(name);
}

}  // namespace reprise::jinja
