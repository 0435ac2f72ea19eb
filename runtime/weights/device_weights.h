#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <vector>

#include "kernels/device/device.h"
#include "kernels/linear/segments.h"
#include "runtime/program/program.h"
#include "runtime/weights/host_table.h"

namespace reprise {

class CheckpointTensors;

/// Where weights lie. That changes no result.
struct WeightPlacement {
  /// In pinned memory. Each executor then keeps a cache of them on the device.
  bool has_experts_on_host = false;
  /// See HostTable::read_in.
  bool reads_tables_in = false;
};

/// A program's weights, assembled where a device's kernels can read them.
class DeviceWeights {
 public:
  /// Reads the checkpoint at `path`, a folder or a GGUF file, or makes seeded values if the program
  /// asks for them. Refuses a tensor that is missing or differs from what the program recorded.
  DeviceWeights(Device& device, const Program& program, const std::filesystem::path& path,
                WeightPlacement placement = {});
  /// Reads a checkpoint that is already open. A tensor for which the program has no recipe keeps
  /// the one that it has in `checkpoint`.
  DeviceWeights(Device& device, const Program& program, const CheckpointTensors& checkpoint,
                WeightPlacement placement = {});

  /// `index` indexes the program's weights. The addresses of a weight's groups are evenly spaced.
  const Matrix& matrix(uint32_t index, uint32_t group = 0) const { return weights_[index][group]; }
  /// Empty unless the weight has several groups.
  GroupAddresses groups(uint32_t index) const { return groups_[index]; }
  const float* vector(uint32_t index) const { return static_cast<float*>(matrix(index).data); }
  /// From one of a weight's groups to the next.
  uint64_t group_stride(uint32_t index) const { return strides_[index]; }
  HostTable& table(uint32_t index) const { return *tables_.at(index); }
  bool has_experts_on_host() const { return placement_.has_experts_on_host; }
  /// Those of the program's vision tower. Null if it has none.
  const DeviceWeights* tower() const { return tower_.get(); }

  /// The device memory that the weights take.
  uint64_t bytes() const { return on_device_.bytes + (tower_ ? tower_->bytes() : 0); }
  /// The pinned memory of the weights that are placed on the host. No device limit counts it.
  uint64_t host_bytes() const { return on_host_.bytes; }

 private:
  /// One allocation, for all weights of one placement.
  struct Region {
    Buffer memory;
    uint64_t bytes = 0;
  };

  /// `checkpoint` may be null if the weights are random.
  void load(Device& device, const Program& program, const CheckpointTensors* checkpoint);

  void load_tower(Device& device, const Program& program, const std::filesystem::path& path);
  void write_addresses(Device& device);

  WeightPlacement placement_;
  Region on_device_;
  Region on_host_;
  /// The groups of each weight.
  std::vector<std::vector<Matrix>> weights_;
  std::vector<uint64_t> strides_;
  std::map<uint32_t, std::unique_ptr<HostTable>> tables_;
  Buffer addresses_;
  /// They point into `addresses_`.
  std::vector<GroupAddresses> groups_;
  std::unique_ptr<DeviceWeights> tower_;
};

}  // namespace reprise
