#include "models/text/template/jinja/builtins.h"

#include "kernels/support/format.h"
#include "models/text/template/jinja/printing.h"

namespace reprise::jinja {

Builtin find_builtin(std::span<const NamedBuiltin> table, std::string_view name) {
  for (const NamedBuiltin& entry : table) {
    if (entry.name == name) return entry.function;
  }
  return nullptr;
}

void refuse_builtin(std::string_view category, std::string_view name) {
  fail("the {} '{}' is not supported", category, excerpt(name));
}

List items_of(const Mapping& mapping) {
  List items;
  for (const auto& [key, value] : mapping.entries()) {
    items.emplace_back(List{key, value}, Kind::kTuple);
  }
  return items;
}

}  // namespace reprise::jinja
