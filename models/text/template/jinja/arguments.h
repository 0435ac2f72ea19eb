#pragma once

#include <array>
#include <span>
#include <string_view>

#include "models/text/template/jinja/value.h"

namespace reprise::jinja {

/// The arguments of one call.
class Arguments {
 public:
  List positional;
  Mapping named;

  /// Matches the arguments to parameters as Python does. The first `Required` must be given; the
  /// others come back undefined when they are not.
  template <size_t Required = 0, typename... Names>
  std::array<Value, sizeof...(Names)> bind(const Names*... names) const {
    const std::array<std::string_view, sizeof...(Names)> parameters{names...};
    std::array<Value, sizeof...(Names)> values;
    bind_into(parameters, Required, values);
    return values;
  }

  /// The same call without its first `count` positional arguments.
  Arguments after(size_t count) const;

 private:
  void bind_into(std::span<const std::string_view> names, size_t required,
                 std::span<Value> values) const;
};

inline int64_t integer_or(const Value& argument, int64_t fallback) {
  return argument.is_absent() ? fallback : argument.as_integer();
}

}  // namespace reprise::jinja
