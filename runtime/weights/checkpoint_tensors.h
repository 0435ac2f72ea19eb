#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/support/files.h"
#include "runtime/weights/stored_tensor.h"

namespace reprise {

struct GgufFiles;

/// A checkpoint's mapped files, and the tensors in them.
class CheckpointTensors {
 public:
  /// Opens a GGUF file with its parts, or a folder that has model.safetensors or the shards that
  /// its index names. The tensors have the names that the files give them.
  explicit CheckpointTensors(const std::filesystem::path& path);
  /// Keeps `files` open for `tensors`, which point into them and may have other names and recipes.
  CheckpointTensors(GgufFiles files, StoredTensors tensors);

  const StoredTensors& tensors() const { return tensors_; }
  /// Returns null if there is no such tensor.
  const StoredTensor* find(std::string_view name) const;
  /// Refuses a tensor that is missing, has another shape, or has a type that no weight may have.
  const StoredTensor& require(std::string_view name, std::span<const int64_t> shape) const;

  /// The folder, or the first GGUF file.
  const std::filesystem::path& path() const { return path_; }
  /// The files that hold the tensors.
  const std::vector<std::filesystem::path>& paths() const { return paths_; }
  /// Keeps the tensors' bytes readable after this object has gone.
  std::shared_ptr<const void> mappings() const { return files_; }

 private:
  void open_safetensors(const std::filesystem::path& folder);
  void keep_open(GgufFiles files);

  std::filesystem::path path_;
  std::vector<std::filesystem::path> paths_;
  std::shared_ptr<std::vector<MappedFile>> files_ = std::make_shared<std::vector<MappedFile>>();
  StoredTensors tensors_;
};

}  // namespace reprise
