#pragma once

#include <cstdint>
#include <optional>

#include "models/loading/engine_options.h"
#include "runtime/executor/step_memory.h"

namespace reprise {

/// Asks the executor's own sizing how a program would fit, without loading it. Each `limit` is what
/// ‹device_memory_mib› would be, in bytes.
class MemoryPlanner {
 public:
  /// A `device` of that kind, if one is at hand, says what its kernels need as workspaces.
  MemoryPlanner(const Program& program, const EngineOptions& options, DeviceKind kind,
                const Device* device);

  /// Whether it has experts, and a device whose memory is not the host's.
  bool may_put_experts_on_host() const;
  /// What the device sets aside of any limit.
  uint64_t reserved_bytes() const { return kind_ == DeviceKind::kCuda ? kGpuReservedBytes : 0; }
  /// The limit that stands for what the device at hand can give now.
  uint64_t present_limit() const { return device_->available_bytes() + reserved_bytes(); }

  /// Where the weights would lie. Refuses what the host has too little memory for.
  WeightPlacement placement(uint64_t limit, int32_t context) const;
  /// What an executor would take; a `context` of 0 is what fits. Refuses as an executor would.
  MemorySizes sizes(uint64_t limit, int32_t context) const;
  /// In whole mebibytes. Nothing if no limit is enough.
  std::optional<uint64_t> least_limit(int32_t context, bool has_experts_on_host = false) const;
  /// The longest context that can be asked for, or 0.
  int32_t longest_context(uint64_t limit) const;

 private:
  bool puts_experts_on_host(uint64_t limit, int32_t context) const;
  MemorySizes sizes(uint64_t limit, int32_t context, bool has_experts_on_host) const;
  bool fits(uint64_t limit, int32_t context, bool has_experts_on_host) const;

  const Program& program_;
  ExecutorOptions options_;
  DeviceKind kind_;
  const Device* device_;
  uint64_t host_bytes_;
  ExpertSizes experts_;
  std::optional<bool> reads_tables_in_;
};

/// Opens the device that `options` name, and refuses a program that would not fit it.
void require_fit(const Program& program, const EngineOptions& options);

}  // namespace reprise
