#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "runtime/support/files.h"
#include "runtime/weights/stored_tensor.h"

namespace reprise {

/// The tensors of a checkpoint folder: model.safetensors, or the shards that its index names. Or
/// those of a GGUF file, as the folder that it was converted from had them.
class CheckpointTensors {
 public:
  explicit CheckpointTensors(const std::filesystem::path& folder);

  /// Null if there is none.
  const StoredTensor* find(std::string_view name) const;
  /// Refuses a tensor that is missing, has another shape, or has a type that no weight may have.
  const StoredTensor& require(std::string_view name, std::span<const int64_t> shape) const;

  const std::vector<std::filesystem::path>& paths() const { return paths_; }

 private:
  void open_gguf();

  std::filesystem::path folder_;
  std::vector<std::filesystem::path> paths_;
  std::vector<MappedFile> files_;
  std::map<std::string, StoredTensor, std::less<>> tensors_;
};

}  // namespace reprise
