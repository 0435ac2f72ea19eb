#include "models/text/template/jinja/arguments.h"

#include <algorithm>

#include "kernels/support/format.h"
#include "models/text/template/jinja/printing.h"

namespace reprise::jinja {

Arguments Arguments::after(size_t count) const {
  return {List(positional.begin() + count, positional.end()), named};
}

void Arguments::bind_into(std::span<const std::string_view> names, size_t required,
                          std::span<Value> values) const {
  if (positional.size() > names.size()) {
    fail("{} arguments were given where at most {} are taken", positional.size(), names.size());
  }
  std::copy(positional.begin(), positional.end(), values.begin());
  for (const auto& [name, value] : named.entries()) {
    const size_t index = std::find(names.begin(), names.end(), name.as_view()) - names.begin();
    if (index == names.size() || index < positional.size()) {
      fail("the argument '{}' is unknown or given twice", excerpt(name.as_view()));
    }
    values[index] = value;
  }
  for (size_t i = positional.size(); i < required; ++i) {
    if (named.find(names[i]) == nullptr) fail("the argument '{}' is missing", names[i]);
  }
}

}  // namespace reprise::jinja
