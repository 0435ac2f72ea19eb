#pragma once

#include <filesystem>
#include <vector>

#include "kernels/device/device.h"
#include "runtime/program/program.h"

namespace reprise {

/// A program's weights, assembled on a device.
class DeviceWeights {
 public:
  /// Reads the checkpoint in `folder`, which may be a GGUF file, or makes seeded values if the
  /// program asks for them. Refuses a tensor that is missing or differs from what the program
  /// recorded.
  DeviceWeights(Device& device, const Program& program, const std::filesystem::path& folder);

  // Both index the program's weights.
  const Matrix& matrix(uint32_t index) const { return weights_[index]; }
  const float* vector(uint32_t index) const { return static_cast<float*>(weights_[index].data); }

  uint64_t bytes() const { return bytes_; }

 private:
  Buffer memory_;
  uint64_t bytes_ = 0;
  std::vector<Matrix> weights_;
};

}  // namespace reprise
