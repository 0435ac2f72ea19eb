#include "models/gguf/control_vectors.h"

#include <array>
#include <charconv>
#include <cmath>

#include "kernels/support/format.h"
#include "runtime/weights/gguf_files.h"

namespace reprise {
namespace {

int32_t layer_of_direction(std::string_view name, int32_t layers) {
  constexpr std::string_view kStart = "direction.";
  int32_t layer = 0;
  if (name.starts_with(kStart))
    std::from_chars(name.data() + kStart.size(), name.data() + name.size(), layer);
  if (layer < 1)
    fail("it is no control vector: its tensor {} is not named direction.N, with N from 1",
         printable(name));
  if (layer > layers) fail("it has {}, and the model has {} layers", printable(name), layers);
  return layer;
}

}  // namespace

std::map<int32_t, std::vector<float>> read_control_vectors(const ControlVectors& control,
                                                           int32_t layers, int32_t width) {
  std::map<int32_t, std::vector<float>> sums;
  std::vector<float> direction(width);
  for (const auto& [path, scale] : control.files) {
    const GgufFile file(path);
    within(path.string(), [&] {
      if (file.contents.tensors().empty()) fail("it is no control vector: it has no tensors");
      for (const auto& [name, tensor] : file.contents.tensors()) {
        const int32_t layer = layer_of_direction(name, layers);
        require_weight(tensor, std::array<int64_t, 1>{width}, printable(name));
        // A file may count one layer more than there are, which llama.cpp passes over too.
        if (layer < control.first_layer || layer > std::min(control.last_layer, layers - 1))
          continue;
        read_floats(tensor, 0, direction);
        std::vector<float>& sum = sums.try_emplace(layer, width).first->second;
        for (int32_t i = 0; i < width; ++i) {
          sum[i] += scale * direction[i];
          if (!std::isfinite(sum[i])) fail("{} is not finite at this scale", printable(name));
        }
      }
    });
  }
  if (sums.empty() && !control.files.empty())
    fail("no control vector has a direction for layers {} to {}", control.first_layer,
         std::min(control.last_layer, layers - 1));
  return sums;
}

}  // namespace reprise
