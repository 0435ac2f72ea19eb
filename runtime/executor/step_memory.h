#pragma once

#include "kernels/device/device.h"
#include "runtime/executor/executor.h"

namespace reprise {

/// All device memory of an executor, sized to the options and to what the device has left.
struct StepMemory {
  StepMemory(Device& device, const Program& program, const ExecutorOptions& options);

  StepLimits limits;
  int32_t context = 0;
  uint64_t heap_bytes = 0;
  uint64_t cache_bytes = 0;
  uint64_t scan_and_head_bytes = 0;

  Buffer table;
  Buffer trunk_arena;
  Buffer head_arena;
  Buffer scan_workspace;
  Buffer attention_workspace;
  Buffer readout_workspace;
  Buffer results;
  Buffer target_logprobs;
  Buffer heap;
};

}  // namespace reprise
