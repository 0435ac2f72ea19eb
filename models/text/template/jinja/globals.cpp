#include <array>
#include <string>

#include "kernels/support/format.h"
#include "models/text/template/jinja/builtins.h"
#include "models/text/template/jinja/limits.h"
#include "models/text/template/jinja/printing.h"
#include "models/text/template/jinja/strings.h"
#include "models/text/template/jinja/unicode.h"

namespace reprise::jinja {
namespace {

constexpr size_t kMaxRaisedBytes = 500;

Value range(const Arguments& arguments) {
  const auto [first, second, third] = arguments.bind<1>("start", "stop", "step");
  const size_t given = arguments.positional.size();
  // Wide enough for the distance between any two integers.
  const __int128_t start = given > 1 ? first.as_integer() : 0;
  const __int128_t stop = (given > 1 ? second : first).as_integer();
  const __int128_t step = given > 2 ? third.as_integer() : 1;
  if (step == 0) fail("a range's step cannot be zero");
  const __int128_t count = (stop - start + step + (step > 0 ? -1 : 1)) / step;
  if (count > kMaxRange) fail("a range has more than the limit of {} items", grouped(kMaxRange));
  List items;
  for (int64_t i = 0; i < count; ++i) items.push_back(Value::integer(start + i * step));
  return Value(std::move(items), Kind::kRange);
}

Mapping mapping_of(const Arguments& arguments) {
  if (arguments.positional.size() > 1) fail("a mapping is built from at most one sequence");
  Mapping result;
  for (const Value& given : arguments.positional) {
    const Value pairs =
        given.is(Kind::kMapping) ? Value(items_of(given.as_mapping())) : given.iterate();
    for (const Value& pair : pairs.as_items()) {
      if (pair.as_items().size() != 2) pair.refuse("a key and a value");
      result.set(pair.as_items()[0], pair.as_items()[1]);
    }
  }
  for (const auto& [name, value] : arguments.named.entries()) result.set(name, value);
  return result;
}

Value raise_exception(const Arguments& arguments) {
  const auto [message] = arguments.bind<1>("message");
  throw Error(excerpt(to_text(message).view(), kMaxRaisedBytes));
}

// Python formats a time without a zone, so %z and %Z give nothing. The clock counts whole seconds.
Value format_time(const Text& format, std::time_t now) {
  std::string pattern = " ";  // Tells an empty result from one that did not fit.
  for (size_t i = 0; i < format.size(); ++i) {
    const std::string_view pair = format.view().substr(i, 2);
    const bool handled = pair == "%%" || pair == "%f" || pair == "%z" || pair == "%Z";
    pattern += !handled ? pair.substr(0, 1) : pair == "%%" ? "%%" : pair == "%f" ? "000000" : "";
    i += handled;
  }
  std::tm local{};
  ::localtime_r(&now, &local);
  std::array<char, 1024> buffer{};
  Budget::read(buffer.size() + format.size());
  const std::string_view result(
      buffer.data(), std::strftime(buffer.data(), buffer.size(), pattern.c_str(), &local));
  if (result.empty() || find_invalid_utf8(result) != kNotFound) {
    fail("the time format '{}' is not supported", excerpt(format.view()));
  }
  return Value(result.substr(1));
}

}  // namespace

Mapping& Globals::new_namespace(Mapping attributes) {
  Budget::write(sizeof(Mapping));
  return namespaces_.emplace_back(std::move(attributes));
}

std::optional<Value> Globals::find(std::string_view name) {
  if (name == "range") return Value::function(range);
  if (name == "raise_exception") return Value::function(raise_exception);
  if (name == "dict") {
    return Value::function([](const Arguments& arguments) { return Value(mapping_of(arguments)); });
  }
  if (name == "namespace") {
    return Value::function([this](const Arguments& arguments) {
      return Value::name_space(new_namespace(mapping_of(arguments)));
    });
  }
  if (name == "strftime_now") {
    return Value::function([this](const Arguments& arguments) {
      return format_time(arguments.bind<1>("format")[0].as_text(), now_);
    });
  }
  if (name == "cycler" || name == "joiner" || name == "lipsum") {
    return Value::function([name = std::string(name)](const Arguments&) -> Value {
      fail("the function '{}' is not supported", name);
    });
  }
  return std::nullopt;
}

}  // namespace reprise::jinja
