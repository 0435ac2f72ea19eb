#include "runtime/weights/checkpoint_tensors.h"

#include <algorithm>
#include <map>
#include <set>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "runtime/support/json.h"
#include "runtime/weights/gguf_files.h"
#include "runtime/weights/safetensors.h"

namespace reprise {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSingleFile = "model.safetensors";
constexpr const char* kIndexFile = "model.safetensors.index.json";
constexpr size_t kMaxIndexBytes = 64 << 20;

/// The shard of each tensor.
using Index = std::map<std::string, std::string>;

bool stays_in_folder(const std::string& name) {
  const fs::path path(name);
  return !name.empty() && printable(name) == name && path.is_relative() &&
         std::find(path.begin(), path.end(), "..") == path.end();
}

Index read_index(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_other(path, ignored)) fail("{} is not a regular file", path.string());
  const Json json = read_json_object(path, kMaxIndexBytes);
  const auto map = json.find("weight_map");
  if (map == json.end() || !map->is_object() || map->empty()) {
    fail("{} needs \"weight_map\": an object that gives each tensor's file", path.string());
  }
  Index index;
  for (const auto& [name, shard] : map->get_ref<const Json::object_t&>()) {
    if (!shard.is_string() || !stays_in_folder(shard.get<std::string>())) {
      fail("{} puts tensor {} in {}, which is not a file of its folder", path.string(),
           printable(name), printable(shard.dump()));
    }
    index.emplace(name, shard.get<std::string>());
  }
  return index;
}

[[noreturn]] void fail_without_weights(const fs::path& folder) {
  std::error_code ignored;
  if (!fs::is_directory(folder, ignored)) fail("{} is not a folder", folder.string());
  for (const fs::directory_entry& file : fs::directory_iterator(folder, ignored)) {
    if (file.path().extension() == ".gguf")
      fail("{} holds no safetensors; for a GGUF model give its file, such as {}", folder.string(),
           file.path().string());
  }
  const bool pickled =
      is_listed(folder / "pytorch_model.bin") || is_listed(folder / "pytorch_model.bin.index.json");
  fail("{} has neither {} nor {}{}", folder.string(), kSingleFile, kIndexFile,
       pickled ? "; pytorch_model.bin is not supported, so save the model as safetensors" : "");
}

}  // namespace

CheckpointTensors::CheckpointTensors(const fs::path& path) : path_(path) {
  if (is_gguf(path)) {
    GgufFiles files(path);
    tensors_ = std::move(files.tensors);
    keep_open(std::move(files));
  } else {
    open_safetensors(path);
  }
}

CheckpointTensors::CheckpointTensors(GgufFiles files, StoredTensors tensors)
    : path_(files.paths.front()), tensors_(std::move(tensors)) {
  keep_open(std::move(files));
}

void CheckpointTensors::open_safetensors(const fs::path& folder) {
  Index index;
  std::set<std::string> shards;
  // As in transformers, a single file goes before an index.
  if (is_listed(folder / kSingleFile)) {
    shards.insert(kSingleFile);
  } else if (is_listed(folder / kIndexFile)) {
    index = read_index(folder / kIndexFile);
    for (const auto& [name, shard] : index) shards.insert(shard);
  } else {
    fail_without_weights(folder);
  }

  for (const std::string& shard : shards) {
    const fs::path& path = paths_.emplace_back(folder / shard);
    const MappedFile& file = files_->emplace_back(path);
    for (auto& [name, tensor] : parse_safetensors(file.bytes(), path.string())) {
      const auto listed = index.find(name);
      if (listed != index.end() && listed->second != shard) continue;
      if (!tensors_.emplace(name, std::move(tensor)).second) {
        fail("{}: tensor {} is in another shard too, and the index names neither", path.string(),
             printable(name));
      }
    }
  }
  for (const auto& [name, shard] : index) {
    if (!tensors_.contains(name)) {
      fail("{} lacks tensor {}, which the index puts there", (folder / shard).string(),
           printable(name));
    }
  }
}

void CheckpointTensors::keep_open(GgufFiles files) {
  paths_ = std::move(files.paths);
  *files_ = std::move(files.others);
  files_->push_back(std::move(files.first.mapping));
}

const StoredTensor* CheckpointTensors::find(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

const StoredTensor& CheckpointTensors::require(std::string_view name,
                                               std::span<const int64_t> shape) const {
  const StoredTensor* tensor = find(name);
  if (tensor == nullptr) fail("{}: tensor {} is missing", path_.string(), name);
  require_weight(*tensor, shape, text("{}: tensor {}", path_.string(), name));
  return *tensor;
}

}  // namespace reprise
