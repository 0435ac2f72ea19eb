#include <algorithm>
#include <initializer_list>

#include "kernels/support/format.h"
#include "models/text/template/jinja/builtins.h"
#include "models/text/template/jinja/operators.h"

namespace reprise::jinja {
namespace {

Value get(const Value& self, const Arguments& arguments) {
  const auto [key, fallback] = arguments.bind<1>("key", "default");
  if (const Value* found = self.as_mapping().find(key)) return *found;
  return arguments.positional.size() > 1 ? fallback : Value::none();
}

template <Kind View>
Value view(const Value& self, const Arguments& arguments) {
  arguments.bind();
  if (View == Kind::kItems) return Value(items_of(self.as_mapping()), View);
  List items;
  for (const auto& [key, value] : self.as_mapping().entries()) {
    items.push_back(View == Kind::kKeys ? key : value);
  }
  return Value(std::move(items), View);
}

Value copy(const Value& self, const Arguments& arguments) {
  arguments.bind();
  return self;
}

Value count(const Value& self, const Arguments& arguments) {
  const Value wanted = arguments.bind<1>("value")[0];
  return Value::integer(std::ranges::count_if(
      self.as_items(), [&](const Value& item) { return equal(item, wanted); }));
}

Value index(const Value& self, const Arguments& arguments) {
  const Value wanted = arguments.bind<1>("value")[0];
  for (size_t i = 0; i < self.length(); ++i) {
    if (equal(self.as_items()[i], wanted)) return Value::integer(i);
  }
  fail("'index' did not find the value in the list");
}

constexpr NamedBuiltin kMappingMethods[] = {{"get", get},
                                            {"items", view<Kind::kItems>},
                                            {"keys", view<Kind::kKeys>},
                                            {"values", view<Kind::kValues>},
                                            {"copy", copy}};
constexpr NamedBuiltin kListMethods[] = {{"count", count}, {"index", index}, {"copy", copy}};

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

// Methods that Python has but that cannot be called here. They still hide a key of the same name.
const char* why_refused(const Value& object, std::string_view name) {
  if ((object.is(Kind::kMapping) &&
       is_one_of(name, {"clear", "pop", "popitem", "setdefault", "update"})) ||
      (object.is(Kind::kList) && is_one_of(name, {"append", "clear", "extend", "insert", "pop",
                                                  "remove", "reverse", "sort"}))) {
    return "changes its object, which a chat template may not do";
  }
  if (object.is(Kind::kString) &&
      is_one_of(name, {"casefold", "center", "encode", "expandtabs", "format_map", "isascii",
                       "isidentifier", "isnumeric", "isprintable", "istitle", "ljust", "maketrans",
                       "rjust", "swapcase", "translate", "zfill"})) {
    return "is not supported";
  }
  return nullptr;
}

}  // namespace

std::optional<Value> find_method(const Value& object, const Value& name) {
  const std::string_view key = name.as_view();
  Builtin method = nullptr;
  if (object.is(Kind::kMapping)) method = find_builtin(kMappingMethods, key);
  if (object.is(Kind::kString)) method = find_string_method(key);
  if (object.is_indexable()) method = find_builtin(kListMethods, key);
  if (method != nullptr) {
    return Value::function(
        [method, object](const Arguments& arguments) { return method(object, arguments); }, object);
  }
  const char* reason = why_refused(object, key);
  if (reason == nullptr) return std::nullopt;
  return Value::function([name, reason](const Arguments&) -> Value {
    fail("the method '{}' {}", name.as_view(), reason);
  });
}

}  // namespace reprise::jinja
