#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <vector>

namespace reprise {

/// GGUF files of directions to add to the residual stream, as llama.cpp's cvector-generator writes.
struct ControlVectors {
  struct File {
    std::filesystem::path path;
    float scale = 1;
  };

  std::vector<File> files;
  /// Only the directions of these layers count, the last included.
  int32_t first_layer = 0;
  int32_t last_layer = INT32_MAX;
};

/// By the index of the layer that it follows, the sum of the scaled directions. Refuses a file that
/// is not for a model of those sizes.
std::map<int32_t, std::vector<float>> read_control_vectors(const ControlVectors& control,
                                                           int32_t layers, int32_t width);

}  // namespace reprise
