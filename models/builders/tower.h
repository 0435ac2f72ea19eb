#pragma once

// The vision tower of the Qwen3.5 family.

#include <filesystem>
#include <optional>

#include "models/builders/model_builder.h"

namespace reprise {

struct TowerWanted {
  /// The model's folder or GGUF file.
  std::filesystem::path checkpoint;
  /// Empty to take the model's own tower.
  std::filesystem::path mmproj;
  std::string model_type;
  /// Of the model's embeddings.
  int32_t width = 0;
  bool random_weights = false;
};

struct TowerSettings {
  int32_t blocks = 0;
  int32_t width = 0;
  int32_t heads = 0;
  int32_t intermediate = 0;
  int32_t output_width = 0;
  int32_t patch_side = 0;
  int32_t frames = 0;
  /// Of the square table of positions.
  int32_t position_side = 0;
  double rope_theta = 0;
  std::vector<float> means;
  std::vector<float> deviations;
  int32_t least_pixels = 0;
  int32_t most_pixels = 0;
};

struct TowerFiles {
  TowerSettings settings;
  /// Absent if the weights are random.
  std::optional<CheckpointTensors> tensors;
  /// See `tower` in program.fbs.
  std::string source;
};

/// Returns nothing if the model has no tower. Refuses one that cannot be run.
std::optional<TowerFiles> find_tower(const TowerWanted& wanted);

void build_tower(const TowerFiles& files, ModelBuilder& builder);

}  // namespace reprise
