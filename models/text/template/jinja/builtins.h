#pragma once

#include <ctime>
#include <deque>
#include <optional>
#include <span>
#include <string_view>

#include "models/text/template/jinja/arguments.h"

namespace reprise::jinja {

/// A filter, a test or a method: `subject` stands before the `|`, the `is` or the dot.
using Builtin = Value (*)(const Value& subject, const Arguments& arguments);

struct NamedBuiltin {
  std::string_view name;
  Builtin function;
};

// Each returns null for an unknown name.
Builtin find_builtin(std::span<const NamedBuiltin> table, std::string_view name);
Builtin find_filter(std::string_view name);
Builtin find_sequence_filter(std::string_view name);
Builtin find_test(std::string_view name);
Builtin find_string_method(std::string_view name);

/// `category` is "filter" or "test".
[[noreturn]] void refuse_builtin(std::string_view category, std::string_view name);

/// The method bound to `object`, if its Python type has one of that name.
std::optional<Value> find_method(const Value& object, const Value& name);
/// A mapping's entries as tuples.
List items_of(const Mapping& mapping);

/// The functions that every template can call, for one rendering. Owns its namespaces.
class Globals {
 public:
  explicit Globals(std::time_t now) : now_(now) {}

  std::optional<Value> find(std::string_view name);

 private:
  Mapping& new_namespace(Mapping attributes);

  std::time_t now_;
  std::deque<Mapping> namespaces_;
};

}  // namespace reprise::jinja
