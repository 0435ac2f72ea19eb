#include "runtime/weights/device_weights.h"

#include "kernels/support/format.h"
#include "kernels/support/rows.h"
#include "runtime/program/program_generated.h"
#include "runtime/support/trace.h"
#include "runtime/weights/assembler.h"
#include "runtime/weights/quantised_matrix.h"
#include "runtime/weights/recorded_tensors.h"

namespace reprise {
namespace {

constexpr uint64_t kWeightAlignment = 256;

/// Where a weight lies in its region, in bytes.
struct WeightLayout {
  Matrix form;
  uint64_t first = 0;
  /// From one group to the next.
  uint64_t stride = 0;
  /// From a group's start to its up half, or 0 unless the halves differ in encoding.
  uint64_t up_offset = 0;

  Matrix group(std::byte* region, uint32_t index) const {
    std::byte* start = region + first + index * stride;
    Matrix matrix = form;
    matrix.data = start;
    if (up_offset != 0) matrix.up_data = start + up_offset;
    return matrix;
  }
};

WeightLayout lay_out(const Device& device, rpx::WeightKind kind, const Matrix& form,
                     uint64_t first) {
  const auto padded = [](uint64_t bytes) { return round_up(bytes, kWeightAlignment); };
  if (kind == rpx::WeightKind::Vector)
    return {form, first, padded(sizeof(float) * form.rows * form.columns)};
  if (form.up_encoding == form.encoding) return {form, first, padded(device.matrix_bytes(form))};
  const uint64_t gate_bytes = padded(device.matrix_bytes(form.gate_half()));
  return {form, first, gate_bytes + padded(device.matrix_bytes(form.up_half())), gate_bytes};
}

}  // namespace

DeviceWeights::DeviceWeights(Device& device, const Program& program,
                             const std::filesystem::path& path) {
  if (program.root().random_weights()) {
    load(device, program, nullptr);
  } else {
    const CheckpointTensors checkpoint = open_recorded(program, path);
    load(device, program, &checkpoint);
  }
}

DeviceWeights::DeviceWeights(Device& device, const Program& program,
                             const CheckpointTensors& checkpoint) {
  load(device, program, &checkpoint);
}

void DeviceWeights::load(Device& device, const Program& program,
                         const CheckpointTensors* checkpoint) {
  const TraceSpan span("load the weights");
  const rpx::Program& root = program.root();
  std::vector<StoredTensor> tensors;
  if (!root.random_weights()) tensors = find_recorded_tensors(program, *checkpoint);
  Assembler assembler(device, program, tensors);

  const auto region_of = [&](const rpx::Weight& weight) -> Region& {
    return weight.placement() == rpx::Placement::Host ? on_host_ : on_device_;
  };
  std::vector<WeightLayout> layouts;
  for (const rpx::Weight* weight : *root.weights()) {
    Region& region = region_of(*weight);
    layouts.push_back(lay_out(device, weight->kind(), assembler.describe(*weight), region.bytes));
    region.bytes += weight->groups() * layouts.back().stride;
  }
  // Before any values are read, so that a model that cannot fit is refused at once.
  on_device_.memory = device.allocate(on_device_.bytes, "the weights");
  if (on_host_.bytes != 0) on_host_.memory = device.allocate_staging(on_host_.bytes);

  if (!root.random_weights()) require_fingerprints(program, tensors, *checkpoint);
  for (const StoredTensor& tensor : tensors) {
    if (tensor.quantised)
      within(checkpoint->path().string(), [&] { tensor.quantised->check_values(); });
  }
  for (uint32_t i = 0; i < layouts.size(); ++i) {
    const rpx::Weight& weight = *root.weights()->Get(i);
    std::vector<Matrix>& groups = weights_.emplace_back();
    for (uint32_t group = 0; group < weight.groups(); ++group)
      groups.push_back(layouts[i].group(region_of(weight).memory.get(), group));
    assembler.assemble(weight, groups);
  }
  write_addresses(device);
}

void DeviceWeights::write_addresses(Device& device) {
  std::vector<void*> all;
  for (const std::vector<Matrix>& groups : weights_) {
    if (groups.size() == 1) continue;
    for (const auto half : {&Matrix::data, &Matrix::up_data}) {
      for (const Matrix& group : groups) all.push_back(group.*half);
    }
  }
  if (!all.empty()) {
    addresses_ = device.allocate(all.size() * sizeof(void*), "the weights");
    device.upload(addresses_.get(), static_cast<const void*>(all.data()),
                  all.size() * sizeof(void*));
  }
  device.synchronize();
  auto* next = reinterpret_cast<void* const*>(addresses_.get());
  for (const std::vector<Matrix>& groups : weights_) {
    const auto count = static_cast<int32_t>(groups.size() == 1 ? 0 : groups.size());
    groups_.push_back({count, next, next + count});
    next += 2 * count;
  }
}

}  // namespace reprise
