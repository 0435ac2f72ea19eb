#include "models/text/template/jinja/lookup.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "kernels/support/format.h"
#include "models/text/template/jinja/builtins.h"
#include "models/text/template/jinja/limits.h"
#include "models/text/template/jinja/loop.h"
#include "models/text/template/jinja/strings.h"
#include "models/text/template/jinja/unicode.h"

namespace reprise::jinja {
namespace {

std::optional<Value> find_attribute(const Value& object, const Value& name) {
  if (!name.is(Kind::kString)) return std::nullopt;
  if (object.is(Kind::kLoop)) return object.as_loop().attribute(name);
  if (!object.is(Kind::kNamespace)) return find_method(object, name);
  const Value* found = object.as_namespace().find(name);
  // The sandbox hides names that start with an underscore.
  if (found == nullptr || name.as_view().starts_with('_')) return std::nullopt;
  return *found;
}

// Walks from the nearer end, so that `s[0]` and `s[-1]` cost nothing on a long string.
std::optional<Value> find_character(const Text& string, int64_t index) {
  size_t begin = index < 0 ? string.size() : 0;
  for (; index < 0 && begin > 0; ++index, Budget::step()) previous_code_point(string.view(), begin);
  for (; index > 0 && begin < string.size(); --index, Budget::step()) {
    next_code_point(string.view(), begin);
  }
  if (index != 0 || begin == string.size()) return std::nullopt;
  size_t end = begin;
  next_code_point(string.view(), end);
  return Value(string.slice(begin, end));
}

std::optional<Value> find_item(const Value& object, const Value& key) {
  if (object.is(Kind::kUndefined)) object.refuse("something to look into");
  if (object.is(Kind::kMapping) && !key.is(Kind::kList) && !key.is(Kind::kMapping)) {
    if (const Value* found = object.as_mapping().find(key)) return *found;
  } else if (object.is(Kind::kString) && key.is_integral()) {
    return find_character(object.as_text(), key.as_integer());
  } else if (object.is_indexable() && key.is_integral()) {
    const auto size = std::ssize(object.as_items());
    const int64_t index = key.as_integer() + (key.as_integer() < 0 ? size : 0);
    if (index >= 0 && index < size) return object.as_items()[index];
  }
  return std::nullopt;
}

}  // namespace

Value get_attribute(const Value& object, const Value& name) {
  if (auto attribute = find_attribute(object, name)) return *attribute;
  return find_item(object, name).value_or(Value::undefined(name));
}

Value get_item(const Value& object, const Value& key) {
  if (auto item = find_item(object, key)) return *item;
  return find_attribute(object, key).value_or(Value::undefined(key));
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!object.is(Kind::kString) && !object.is_indexable()) object.refuse("a string or a list");
  const auto size = static_cast<int64_t>(object.length());
  const int64_t stride =
      step.is(Kind::kNone) ? 1 : std::clamp(step.as_integer(), -size - 1, size + 1);
  if (stride == 0) fail("a slice's step cannot be zero");
  const int64_t low = stride > 0 ? 0 : -1;
  const int64_t high = size + low;
  const auto bound = [&](const Value& given, int64_t fallback) {
    if (given.is(Kind::kNone)) return fallback;
    return std::clamp(given.as_integer() + (given.as_integer() < 0 ? size : 0), low, high);
  };
  const int64_t first = bound(start, stride > 0 ? low : high);
  const int64_t end = bound(stop, stride > 0 ? high : low);

  if (object.is(Kind::kString) && stride == 1) {
    return Value(object.as_text().slice(byte_offset(object.as_view(), first),
                                        byte_offset(object.as_view(), std::max(first, end))));
  }
  const Value all = object.iterate();
  List picked;
  for (int64_t i = first; stride > 0 ? i < end : i > end; i += stride) {
    picked.push_back(all.as_items()[i]);
  }
  return object.is(Kind::kString) ? Value(join(picked, Text()))
                                  : Value(std::move(picked), object.kind());
}

Value get_path(const Value& object, const Value& path) {
  if (path.is_absent()) return object;
  if (!path.is(Kind::kString)) return get_item(object, path);
  Value current = object;
  for (const Value& part : split(path.as_text(), Value("."), -1, Side::kLeft)) {
    const std::string_view name = part.as_view();
    uint32_t index = 0;
    const auto [end, error] = std::from_chars(name.begin(), name.end(), index);
    const bool numeric = error == std::errc() && end == name.end();
    current = get_item(current, numeric ? Value::integer(index) : part);
  }
  return current;
}

}  // namespace reprise::jinja
