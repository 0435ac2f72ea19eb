#include "runtime/weights/device_weights.h"

#include <algorithm>
#include <optional>

#include "runtime/program/program_generated.h"
#include "runtime/support/trace.h"
#include "runtime/weights/recorded_tensors.h"

namespace reprise {
namespace {

constexpr uint64_t kWeightAlignment = 256;
/// Bounds the host memory of a conversion, unless a single row is longer.
constexpr int64_t kPieceElements = 1 << 20;

/// Consecutive rows of a tensor, and where they go in a weight.
struct RowRun {
  uint32_t tensor;
  int32_t tensor_row;
  int32_t weight_row;
  int32_t rows;
};

template <typename Visit>
void for_each_run(const rpx::Weight& weight, const Visit& visit) {
  int32_t weight_row = 0;
  for (const rpx::WeightPart* part : *weight.parts()) {
    const auto rows = static_cast<int32_t>(part->run_rows());
    for (uint32_t i = 0; i < part->runs(); ++i, weight_row += rows) {
      const auto tensor_row = static_cast<int32_t>(part->first_row() + i * part->run_stride());
      visit(RowRun{part->tensor(), tensor_row, weight_row, rows});
    }
  }
}

/// Writes runs of rows to the device, from a checkpoint's tensors or, without any, from seeds.
class Assembler {
 public:
  Assembler(Device& device, const rpx::Program& program, std::vector<const StoredTensor*> tensors)
      : device_(device), program_(program), tensors_(std::move(tensors)) {}

  void assemble(const rpx::Weight& weight, const Matrix& target) {
    for_each_run(weight, [&](const RowRun& run) {
      if (weight.kind() == rpx::WeightKind::Vector) {
        write_vector(target, run);
      } else if (program_.random_weights()) {
        device_.randomise_rows(target, run.weight_row, run.rows, stream_of(run));
      } else {
        write_matrix(target, run);
      }
    });
  }

 private:
  UniformStream stream_of(const RowRun& run) const {
    const rpx::Tensor& tensor = *program_.tensors()->Get(run.tensor);
    uint64_t seed = run.tensor_row;
    for (const char c : tensor.name()->string_view()) seed = random_bits(seed, c);
    return {seed, tensor.random_low(), tensor.random_high()};
  }

  void write_vector(const Matrix& vector, const RowRun& run) {
    const int64_t columns = vector.columns;
    const int64_t count = run.rows * columns;
    for (int64_t done = 0; done < count; done += kPieceElements) {
      floats_.resize(std::min(kPieceElements, count - done));
      if (program_.random_weights()) {
        const UniformStream stream = stream_of(run);
        for (size_t i = 0; i < floats_.size(); ++i) floats_[i] = stream.at(done + i);
      } else {
        read_floats(*tensors_[run.tensor], run.tensor_row * columns + done, floats_);
      }
      device_.upload(static_cast<float*>(vector.data) + run.weight_row * columns + done,
                     floats_.data(), floats_.size() * sizeof(float));
    }
  }

  void write_matrix(const Matrix& matrix, const RowRun& run) {
    const StoredTensor& tensor = *tensors_[run.tensor];
    const int64_t columns = matrix.columns;
    if (tensor.type == "BF16") {
      device_.store_rows(matrix, run.weight_row, run.rows,
                         tensor.bytes.data() + run.tensor_row * columns * sizeof(Bf16));
      return;
    }
    const auto piece_rows = static_cast<int32_t>(std::max<int64_t>(1, kPieceElements / columns));
    for (int32_t done = 0; done < run.rows; done += piece_rows) {
      const int32_t rows = std::min(piece_rows, run.rows - done);
      floats_.resize(rows * columns);
      rounded_.resize(floats_.size());
      read_floats(tensor, (run.tensor_row + done) * columns, floats_);
      std::ranges::transform(floats_, rounded_.begin(), [](float value) { return to_bf16(value); });
      device_.store_rows(matrix, run.weight_row + done, rows, rounded_.data());
    }
  }

  Device& device_;
  const rpx::Program& program_;
  std::vector<const StoredTensor*> tensors_;
  std::vector<float> floats_;
  std::vector<Bf16> rounded_;
};

}  // namespace

DeviceWeights::DeviceWeights(Device& device, const Program& program,
                             const std::filesystem::path& folder) {
  const TraceSpan span("load the weights");
  const rpx::Program& root = program.root();
  std::vector<uint64_t> offsets;
  for (const rpx::Weight* weight : *root.weights()) {
    const Matrix matrix{.rows = static_cast<int32_t>(weight->rows()),
                        .columns = static_cast<int32_t>(weight->columns()),
                        .gated = weight->kind() == rpx::WeightKind::GatedMatrix};
    const uint64_t size = weight->kind() == rpx::WeightKind::Vector
                              ? sizeof(float) * matrix.rows * matrix.columns
                              : device.matrix_bytes(matrix);
    weights_.push_back(matrix);
    offsets.push_back(bytes_);
    bytes_ += round_up(size, kWeightAlignment);
  }
  // First of all, so that a model that cannot fit is refused before gigabytes are read.
  memory_ = device.allocate(bytes_, "the weights");

  std::optional<CheckpointTensors> checkpoint;
  std::vector<const StoredTensor*> tensors;
  if (!root.random_weights()) {
    tensors = find_recorded_tensors(program, checkpoint.emplace(folder), folder);
  }
  Assembler assembler(device, root, std::move(tensors));
  for (uint32_t i = 0; i < weights_.size(); ++i) {
    weights_[i].data = memory_.get() + offsets[i];
    assembler.assemble(*root.weights()->Get(i), weights_[i]);
  }
  device.synchronize();
}

}  // namespace reprise
