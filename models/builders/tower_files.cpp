// Finds a model's vision tower, and reads its settings and those of its image processor.

#include <cmath>

#include <nlohmann/json.hpp>

#include "kernels/layer_norm/layer_norm.h"
#include "kernels/patches/patches.h"
#include "kernels/support/format.h"
#include "models/builders/decoder.h"
#include "models/builders/tower.h"
#include "models/gguf/mmproj.h"
#include "runtime/support/log.h"
#include "runtime/weights/gguf_files.h"

namespace reprise {
namespace {

void expect_integer(const JsonFields& fields, const char* name, int64_t supported) {
  if (fields.integer(name, 0, INT32_MAX, supported) != supported)
    fields.refuse(name, text("only {} is supported", supported));
}

// The fallbacks are those of transformers.
TowerSettings read_tower_sizes(const JsonFields& config, int32_t model_width) {
  const auto count = [&](const char* name, int64_t most, int64_t fallback) {
    return static_cast<int32_t>(config.integer(name, 1, most, fallback));
  };
  const int32_t positions = count("num_position_embeddings", 1 << 20, 2304);
  const TowerSettings settings{
      .blocks = count("depth", 1024, 27),
      .width = count("hidden_size", kMaxLayerNormWidth, 1152),
      .heads = count("num_heads", 256, 16),
      .intermediate = count("intermediate_size", 1 << 16, 4304),
      .output_width = count("out_hidden_size", 1 << 16, 3584),
      .patch_side = count("patch_size", 64, 16),
      .frames = count("temporal_patch_size", 4, 2),
      .position_side = static_cast<int32_t>(std::sqrt(positions)),
      .rope_theta = config.object("rope_parameters").number("rope_theta", 2, 1e12, 1e4)};
  if (settings.width % (8 * settings.heads) != 0 ||
      settings.width / settings.heads > kMaxPatchHeadSize)
    config.refuse("num_heads", text("a head must be a multiple of 8, up to {}", kMaxPatchHeadSize));
  if (settings.output_width != model_width)
    config.refuse("out_hidden_size", text("the model's width is {}", model_width));
  if (settings.position_side * settings.position_side != positions)
    config.refuse("num_position_embeddings", "it must be a square");
  if (config.string("hidden_act", "gelu_pytorch_tanh") != "gelu_pytorch_tanh")
    config.refuse("hidden_act", "only gelu_pytorch_tanh is supported");
  if (!config.list("deepstack_visual_indexes").empty())
    config.refuse("deepstack_visual_indexes", "deepstack is not supported");
  expect_integer(config, "spatial_merge_size", kMergedSide);
  expect_integer(config, "in_channels", kColours);
  return settings;
}

std::vector<float> read_colours(const JsonFields& processor, const char* name) {
  if (!processor.has(name)) return {0.5F, 0.5F, 0.5F};
  std::vector<float> values;
  for (const OrderedJson& value : processor.list(name))
    values.push_back(value.is_number() ? value.get<float>() : NAN);
  if (values.size() != kColours ||
      !std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
    processor.refuse(name, "it must be three numbers");
  return values;
}

// The fallbacks are what the published models have, since an mmproj file has no bounds.
void read_processor(const JsonFields& processor, TowerSettings& settings) {
  constexpr int64_t kMostPixels = 1 << 24;
  constexpr int64_t kBicubic = 3;
  const auto bound = [&](const char* name, const char* edge, int64_t fallback) {
    fallback = processor.object("size").integer(edge, 1, INT64_MAX, fallback);
    return static_cast<int32_t>(
        std::min(processor.integer(name, 1, INT64_MAX, fallback), kMostPixels));
  };
  settings.most_pixels = bound("max_pixels", "longest_edge", kMostPixels);
  settings.least_pixels =
      std::min(bound("min_pixels", "shortest_edge", 1 << 16), settings.most_pixels);
  settings.means = read_colours(processor, "image_mean");
  settings.deviations = read_colours(processor, "image_std");
  for (const char* name : {"do_resize", "do_rescale", "do_normalize"}) {
    if (!processor.flag(name, true)) processor.refuse(name, "only true is supported");
  }
  expect_integer(processor, "resample", kBicubic);
}

// As in transformers, processor_config.json goes before the older file.
void read_processor_file(const std::filesystem::path& folder, TowerSettings& settings) {
  std::filesystem::path path = folder / "processor_config.json";
  OrderedJson processor =
      is_listed(path) ? read_settings(path).value("image_processor", OrderedJson()) : OrderedJson();
  if (processor.is_null()) {
    path = folder / "preprocessor_config.json";
    processor = is_listed(path) ? read_settings(path) : OrderedJson::object();
  }
  read_processor({processor, path.string() + ": "}, settings);
}

/// The kernels turn frequency i by axis i % 3, which the sections must leave so to the last.
void expect_interleaved_axes(const JsonFields& config) {
  const JsonFields rope =
      config.object(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  const int64_t pairs = std::ssize(
      read_rope(config, static_cast<int32_t>(config.integer("head_dim", 1, 256, 256)), 0.25)
          .frequencies);
  const std::vector<int32_t> sections =
      rope.has("mrope_section") ? rope.token_ids("mrope_section") : std::vector{11, 11, 10};
  if (sections.size() != 3 || sections[1] < (pairs + 1) / 3 || sections[2] < pairs / 3)
    rope.refuse("mrope_section", "the three axes must take the frequencies in turn");
}

std::optional<TowerFiles> tower_in_folder(const TowerWanted& wanted) {
  const std::filesystem::path path = wanted.checkpoint / "config.json";
  const OrderedJson file = read_settings(path);
  const JsonFields config(file, path.string() + ": ");
  if (!config.has("vision_config")) return std::nullopt;
  const JsonFields sizes = config.has("text_config") ? config.object("text_config") : config;
  // A model whose vocabulary was cut down cannot be shown an image.
  if (config.integer("image_token_id", 0, INT32_MAX, 248056) >=
      sizes.integer("vocab_size", 1, INT32_MAX))
    return std::nullopt;
  TowerFiles files;
  // Fine-tunes often drop the tower and keep the config, so the tensors decide.
  if (!wanted.random_weights &&
      files.tensors.emplace(wanted.checkpoint).find("model.visual.pos_embed.weight") == nullptr)
    return std::nullopt;
  files.settings = read_tower_sizes(config.object("vision_config"), wanted.width);
  read_processor_file(wanted.checkpoint, files.settings);
  expect_interleaved_axes(sizes);
  return files;
}

TowerFiles tower_in_mmproj(const std::filesystem::path& path, const std::filesystem::path& source,
                           int32_t width) {
  const OrderedJson all = mmproj_settings(GgufFile(path).contents);
  const JsonFields settings(all, path.string() + ": ");
  TowerFiles files{read_tower_sizes(settings, width), open_mmproj(path), source.string()};
  read_processor(settings, files.settings);
  return files;
}

}  // namespace

std::optional<TowerFiles> find_tower(const TowerWanted& wanted) {
  const bool can_see = wanted.model_type.starts_with("qwen3_5");
  if (!wanted.mmproj.empty()) {
    if (!can_see)
      fail("‹mmproj› is for the Qwen3.5 family, and this model is {}", wanted.model_type);
    return tower_in_mmproj(wanted.mmproj, std::filesystem::absolute(wanted.mmproj), wanted.width);
  }
  if (!can_see) return std::nullopt;
  if (!is_gguf(wanted.checkpoint)) return tower_in_folder(wanted);
  const auto found =
      wanted.random_weights ? std::nullopt : find_mmproj(wanted.checkpoint, wanted.width);
  if (!found) return std::nullopt;
  const std::filesystem::path source =
      found->lexically_relative(std::filesystem::absolute(wanted.checkpoint).parent_path());
  TowerFiles files = tower_in_mmproj(*found, source, wanted.width);
  log_info(text("the vision tower is that of {}", source.string()));
  return files;
}

}  // namespace reprise
