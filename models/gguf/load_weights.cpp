#include "models/gguf/load_weights.h"

#include <algorithm>

#include "models/gguf/checkpoint.h"
#include "runtime/program/program_generated.h"

namespace reprise {

DeviceWeights load_weights(Device& device, const Program& program,
                           const std::filesystem::path& path, WeightPlacement placement) {
  const rpx::Program& root = program.root();
  const auto has_recipe = [](const rpx::Tensor* tensor) { return tensor->recipe() != nullptr; };
  if (root.random_weights() ||
      std::any_of(root.tensors()->begin(), root.tensors()->end(), has_recipe))
    return {device, program, path, placement};
  return {device, program, open_checkpoint(path), placement};
}

}  // namespace reprise
