#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "models/text/template/jinja/limits.h"
#include "models/text/template/jinja/value.h"

namespace reprise::jinja {

/// The variables of the template's top level, one loop iteration, one macro call or one block.
class Scope {
 public:
  explicit Scope(const Scope* parent) : parent_(parent) {}

  /// Searches this scope, then those around it.
  const Value* find(std::string_view name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->parent_) {
      if (const Value* found = scope->find_here(name)) return found;
    }
    return nullptr;
  }

  /// `name` outlives the scope.
  void set(std::string_view name, Value value) {
    if (const Value* slot = find_here(name)) {
      *const_cast<Value*>(slot) = std::move(value);
    } else {
      Budget::write(sizeof(variables_[0]));
      variables_.emplace_back(name, std::move(value));
    }
  }

  /// Expires with the scope. A macro can outlive its scope by way of a namespace.
  std::weak_ptr<const Scope*> watch() {
    if (!self_) self_ = std::make_shared<const Scope*>(this);
    return self_;
  }

 private:
  const Value* find_here(std::string_view name) const {
    Budget::step(variables_.size() / 16);
    for (const auto& [key, value] : variables_) {
      if (key == name) return &value;
    }
    return nullptr;
  }

  const Scope* parent_;
  std::vector<std::pair<std::string_view, Value>> variables_;
  std::shared_ptr<const Scope*> self_;
};

}  // namespace reprise::jinja
