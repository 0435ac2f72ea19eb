#include "models/gguf/mmproj.h"

#include <map>
#include <set>

#include <nlohmann/json.hpp>

#include "kernels/support/ascii.h"
#include "kernels/support/format.h"
#include "runtime/support/log.h"
#include "runtime/weights/gguf_files.h"

namespace reprise {
namespace {

namespace fs = std::filesystem;

using Stems = std::map<std::string, std::string>;

/// Without ".weight" or ".bias", and without "model.visual." before the new one.
Stems tower_stems(int64_t blocks) {
  Stems stems = {{"v.patch_embd", "patch_embed.proj"},
                 {"v.position_embd", "pos_embed"},
                 {"v.post_ln", "merger.norm"},
                 {"mm.0", "merger.linear_fc1"},
                 {"mm.2", "merger.linear_fc2"}};
  const Stems in_block = {
      {"ln1", "norm1"}, {"attn_qkv", "attn.qkv"},     {"attn_out", "attn.proj"},
      {"ln2", "norm2"}, {"ffn_up", "mlp.linear_fc1"}, {"ffn_down", "mlp.linear_fc2"}};
  for (int64_t block = 0; block < blocks; ++block) {
    for (const auto& [stored, name] : in_block)
      stems[text("v.blk.{}.{}", block, stored)] = text("blocks.{}.{}", block, name);
  }
  return stems;
}

int64_t vision_count(const Gguf& file, std::string_view name,
                     std::optional<int64_t> fallback = {}) {
  return file.fields().integer(text("clip.vision.{}", name), 1, INT32_MAX, fallback);
}

/// The lower, the more it is wanted. Nothing if it is not for this model.
std::optional<std::pair<bool, int>> rank_mmproj(const fs::path& path, const std::string& model_name,
                                                int32_t width) {
  try {
    const GgufFile file(path);
    if (vision_count(file.contents, "projection_dim") != width)
      fail("{} is for a model of another width", path.string());
    const auto matrix = file.contents.tensors().find("mm.0.weight");
    const bool is_packed =
        matrix == file.contents.tensors().end() || matrix->second.packing != WeightEncoding::kBf16;
    return std::pair(file.contents.fields().string("general.name", "") != model_name,
                     is_packed                      ? 2
                     : matrix->second.type == "F16" ? 1
                                                    : 0);
  } catch (const Error& error) {
    log_warning(text("an mmproj file is not used: {}", error.what()));
    return std::nullopt;
  }
}

}  // namespace

std::optional<fs::path> find_mmproj(const fs::path& model, int32_t width) {
  const std::string name = GgufFile(model).contents.fields().string("general.name", "");
  std::vector folders = {fs::absolute(model).parent_path()};
  if (folders[0].parent_path().parent_path().filename() == "snapshots")
    folders.push_back(folders[0].parent_path());
  std::set<std::pair<std::pair<bool, int>, fs::path>> ranked;
  for (const fs::path& folder : folders) {
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
      const fs::path& path = entry.path();
      if (path.extension() != ".gguf" ||
          lower_case(path.filename().string()).find("mmproj") == std::string::npos)
        continue;
      if (const auto rank = rank_mmproj(path, name, width)) ranked.emplace(*rank, path);
    }
  }
  if (ranked.empty()) return std::nullopt;
  return ranked.begin()->second;
}

OrderedJson mmproj_settings(const Gguf& file) {
  const JsonFields fields = file.fields();
  const char* type = fields.has("clip.vision.projector_type") ? "clip.vision.projector_type"
                                                              : "clip.projector_type";
  if (fields.string(type, "") != "qwen3vl_merger")
    fields.refuse(type, "only qwen3vl_merger is supported");
  const int64_t side = vision_count(file, "image_size") / vision_count(file, "patch_size");
  OrderedJson settings = {{"depth", vision_count(file, "block_count")},
                          {"hidden_size", vision_count(file, "embedding_length")},
                          {"intermediate_size", vision_count(file, "feed_forward_length")},
                          {"num_heads", vision_count(file, "attention.head_count")},
                          {"out_hidden_size", vision_count(file, "projection_dim")},
                          {"patch_size", vision_count(file, "patch_size")},
                          {"spatial_merge_size", vision_count(file, "spatial_merge_size", 2)},
                          {"num_position_embeddings", side * side}};
  for (const char* name : {"image_mean", "image_std"}) {
    if (const std::string key = text("clip.vision.{}", name); fields.has(key))
      settings[name] = file.floats(key);
  }
  for (const char* name : {"min_pixels", "max_pixels"}) {
    if (const std::string key = text("image_{}", name); fields.has("clip.vision." + key))
      settings[name] = vision_count(file, key);
  }
  return settings;
}

CheckpointTensors open_mmproj(const fs::path& path) {
  GgufFiles files(path);
  const Stems stems =
      tower_stems(files.first.contents.fields().integer("clip.vision.block_count", 1, 1024));
  StoredTensors renamed;
  for (const auto& [stored, tensor] : files.tensors) {
    const size_t ending = std::min(stored.rfind('.'), stored.size());
    const auto stem = stems.find(stored.substr(0, ending));
    const bool is_second_frame = stored == "v.patch_embd.weight.1";
    if (stem == stems.end() && !is_second_frame)
      fail("{}: the tower has no place for the tensor {}", path.string(), printable(stored));
    const std::string name = is_second_frame
                                 ? kSecondFrameWeight
                                 : "model.visual." + stem->second + stored.substr(ending);
    (renamed[name] = tensor).recipe.source = stored;
  }
  return {std::move(files), std::move(renamed)};
}

}  // namespace reprise
