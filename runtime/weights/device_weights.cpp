#include "runtime/weights/device_weights.h"

#include "kernels/support/format.h"
#include "kernels/support/rows.h"
#include "runtime/program/expert_layers.h"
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

  std::vector<Matrix> groups(std::byte* region, uint32_t count) const {
    std::vector<Matrix> all(count);
    for (uint32_t index = 0; index < count; ++index) all[index] = group(region, index);
    return all;
  }
};

WeightLayout lay_out(const Device& device, rpx::WeightKind kind, const Matrix& form,
                     uint64_t first) {
  const auto padded = [](uint64_t bytes) { return round_up(bytes, kWeightAlignment); };
  if (kind == rpx::WeightKind::Table) return {form, first};
  if (kind == rpx::WeightKind::Vector)
    return {form, first, padded(sizeof(float) * form.rows * form.columns)};
  if (form.up_encoding == form.encoding) return {form, first, padded(device.matrix_bytes(form))};
  const uint64_t gate_bytes = padded(device.matrix_bytes(form.gate_half()));
  return {form, first, gate_bytes + padded(device.matrix_bytes(form.up_half())), gate_bytes};
}

}  // namespace

DeviceWeights::DeviceWeights(Device& device, const Program& program,
                             const std::filesystem::path& path, WeightPlacement placement)
    : placement_(placement) {
  if (program.root().random_weights()) {
    load(device, program, nullptr);
  } else {
    const CheckpointTensors checkpoint = open_recorded(program, path);
    load(device, program, &checkpoint);
  }
  load_tower(device, program, path);
}

DeviceWeights::DeviceWeights(Device& device, const Program& program,
                             const CheckpointTensors& checkpoint, WeightPlacement placement)
    : placement_(placement) {
  load(device, program, &checkpoint);
  load_tower(device, program, checkpoint.path());
}

void DeviceWeights::load_tower(Device& device, const Program& program,
                               const std::filesystem::path& path) {
  const Program* tower = program.tower();
  if (tower == nullptr) return;
  const std::string source = tower->root().source()->str();
  tower_ = std::make_unique<DeviceWeights>(device, *tower,
                                           source.empty() ? path : path.parent_path() / source);
}

void DeviceWeights::load(Device& device, const Program& program,
                         const CheckpointTensors* checkpoint) {
  const TraceSpan span("load the weights");
  const rpx::Program& root = program.root();
  std::vector<StoredTensor> tensors;
  if (!root.random_weights()) tensors = find_recorded_tensors(program, *checkpoint);
  Assembler assembler(device, program, tensors);

  std::vector<bool> is_cached(root.weights()->size());
  if (placement_.has_experts_on_host) {
    const ExpertLayers experts(program);
    for (const std::vector<uint32_t>& layer : experts.weights) {
      for (const uint32_t index : layer) is_cached[index] = true;
    }
  }
  const auto region_of = [&](uint32_t index) -> Region& {
    const bool is_on_host = root.weights()->Get(index)->placement() == rpx::Placement::Host;
    return is_on_host || is_cached[index] ? on_host_ : on_device_;
  };
  std::vector<WeightLayout> layouts;
  uint64_t largest_cached = 0;
  for (uint32_t i = 0; i < is_cached.size(); ++i) {
    const rpx::Weight& weight = *root.weights()->Get(i);
    layouts.push_back(
        lay_out(device, weight.kind(), assembler.describe(weight), region_of(i).bytes));
    const uint64_t bytes = weight.groups() * strides_.emplace_back(layouts[i].stride);
    region_of(i).bytes += bytes;
    if (is_cached[i]) largest_cached = std::max(largest_cached, bytes);
  }
  // Before any values are read, so that a model that cannot fit is refused at once.
  on_device_.memory = device.allocate(on_device_.bytes, "the weights");
  if (on_host_.bytes != 0) on_host_.memory = device.allocate_staging(on_host_.bytes);
  // A device arranges a matrix by scattered writes, which would crawl over the bus.
  const Buffer workshop =
      largest_cached > 0 ? device.allocate(largest_cached, "a layer's experts") : nullptr;

  if (!root.random_weights()) require_fingerprints(program, tensors, *checkpoint);
  for (const StoredTensor& tensor : tensors) {
    if (tensor.quantised)
      within(checkpoint->path().string(), [&] { tensor.quantised->check_values(); });
  }
  for (uint32_t i = 0; i < layouts.size(); ++i) {
    const rpx::Weight& weight = *root.weights()->Get(i);
    std::byte* region = region_of(i).memory.get();
    weights_.push_back(layouts[i].groups(region, weight.groups()));
    if (weight.kind() == rpx::WeightKind::Table) {
      tables_[i] =
          std::make_unique<HostTable>(device, program, weight, tensors,
                                      checkpoint != nullptr ? checkpoint->mappings() : nullptr);
      if (placement_.reads_tables_in) tables_[i]->read_in();
    } else if (is_cached[i]) {
      WeightLayout there = layouts[i];
      there.first = 0;
      assembler.assemble(weight, there.groups(workshop.get(), weight.groups()));
      device.download(region + layouts[i].first, workshop.get(), weight.groups() * there.stride);
    } else {
      assembler.assemble(weight, weights_[i]);
    }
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
