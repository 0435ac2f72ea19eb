#pragma once

// A file may join several of a model's tensors into one. A recipe's source then names a range of
// its rows, as in "qkv.weight[512:768]".

#include <optional>
#include <string>
#include <string_view>

#include "runtime/weights/stored_tensor.h"

namespace reprise {

/// The rows [first, end) of the tensor that its file calls `name`.
struct RowRange {
  /// Returns nothing if `source` names a whole tensor.
  static std::optional<RowRange> parse(std::string_view source);

  std::string source() const;
  /// Those rows as a tensor of their own. Returns nothing if `whole` does not have them.
  std::optional<StoredTensor> cut_from(const StoredTensor& whole) const;

  std::string_view name;
  int64_t first = 0;
  int64_t end = 0;
};

/// The tensor, or the range of one, that a recipe names.
std::optional<StoredTensor> find_source(const StoredTensors& tensors, std::string_view source);

}  // namespace reprise
