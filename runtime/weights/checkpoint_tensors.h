#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "runtime/support/files.h"
#include "runtime/support/hash.h"

namespace reprise {

struct StoredTensor {
  /// As safetensors spells it: "BF16", "F16", "F32", or a type that no weight may have.
  std::string type;
  std::vector<int64_t> shape;
  /// In the mapped file, at any alignment.
  std::span<const std::byte> bytes;
};

/// Refuses a tensor that has another shape, or is not bf16, fp16 or fp32. `what` starts the
/// message.
void require_weight(const StoredTensor& tensor, std::span<const int64_t> shape,
                    std::string_view what);
/// Fills `values` with a weight's elements from `first` on.
void read_floats(const StoredTensor& tensor, int64_t first, std::span<float> values);

/// The tensors of a checkpoint folder: model.safetensors, or the shards that its index names.
class CheckpointTensors {
 public:
  explicit CheckpointTensors(const std::filesystem::path& folder);

  /// Null if there is none.
  const StoredTensor* find(std::string_view name) const;
  /// Refuses a tensor that is missing, has another shape, or is not bf16, fp16 or fp32.
  const StoredTensor& require(std::string_view name, std::span<const int64_t> shape) const;

  const std::vector<std::filesystem::path>& paths() const { return paths_; }

 private:
  std::filesystem::path folder_;
  std::vector<std::filesystem::path> paths_;
  std::vector<MappedFile> files_;
  std::map<std::string, StoredTensor, std::less<>> tensors_;
};

inline uint64_t fingerprint(const StoredTensor& tensor) { return hash_bytes(tensor.bytes); }

}  // namespace reprise
