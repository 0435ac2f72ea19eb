#include "runtime/weights/device_weights.h"

#include <optional>

#include "runtime/program/program_generated.h"
#include "runtime/support/trace.h"
#include "runtime/weights/assembler.h"
#include "runtime/weights/recorded_tensors.h"

namespace reprise {
namespace {

constexpr uint64_t kWeightAlignment = 256;

}  // namespace

DeviceWeights::DeviceWeights(Device& device, const Program& program,
                             const std::filesystem::path& folder) {
  const TraceSpan span("load the weights");
  const rpx::Program& root = program.root();
  std::optional<CheckpointTensors> checkpoint;
  std::vector<const StoredTensor*> tensors;
  if (!root.random_weights())
    tensors = find_recorded_tensors(program, checkpoint.emplace(folder), folder);
  Assembler assembler(device, program, tensors);

  std::vector<std::pair<void**, uint64_t>> places;
  const auto reserve = [&](void*& data, uint64_t size) {
    places.emplace_back(&data, bytes_);
    bytes_ += round_up(size, kWeightAlignment);
  };
  weights_.reserve(root.weights()->size());
  for (const rpx::Weight* weight : *root.weights()) {
    Matrix& matrix = weights_.emplace_back(assembler.describe(*weight));
    if (weight->kind() == rpx::WeightKind::Vector) {
      reserve(matrix.data, sizeof(float) * matrix.rows * matrix.columns);
    } else if (matrix.up_encoding == matrix.encoding) {
      reserve(matrix.data, device.matrix_bytes(matrix));
    } else {
      reserve(matrix.data, device.matrix_bytes(matrix.gate_half()));
      reserve(matrix.up_data, device.matrix_bytes(matrix.up_half()));
    }
  }
  // Before any values are read, so that a model that cannot fit is refused at once.
  memory_ = device.allocate(bytes_, "the weights");
  for (const auto& [data, offset] : places) *data = memory_.get() + offset;

  if (checkpoint) require_fingerprints(program, tensors, folder);
  for (uint32_t i = 0; i < weights_.size(); ++i)
    assembler.assemble(*root.weights()->Get(i), weights_[i]);
  device.synchronize();
}

}  // namespace reprise
