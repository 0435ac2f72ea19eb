#pragma once

#include <map>
#include <vector>

#include "kernels/device/device.h"
#include "runtime/executor/executor.h"
#include "runtime/executor/expert_room.h"
#include "runtime/executor/page_window.h"

namespace reprise {

/// The rows that a stage's arena is laid out for. Only the model's trunk has all of a step's.
inline int32_t most_rows_of(const Stage& stage, const StepLimits& limits) {
  return stage.name == kTrunk ? limits.rows : limits.slice;
}

/// How an executor divides a device's memory.
struct MemorySizes {
  StepLimits limits;
  int32_t context = 0;
  uint64_t heap_bytes = 0;
  uint64_t cache_bytes = 0;
  uint64_t scan_and_head_bytes = 0;
  /// Its slots start at the end of the memory that it shares with the heap, and its transit area
  /// follows the window.
  ExpertRoom experts;
  /// It follows that memory in its buffer, and has no places if nothing streams.
  PageWindow window;
  int32_t resident_pages = INT32_MAX;
  /// The most host memory for streamed pages.
  uint64_t streamed_bytes = 0;
  /// The most tokens in one image, or 0 without a vision tower.
  int32_t image_tokens = 0;
};

/// One sentence on how experts, sequences and the cache share the device.
std::string describe_split(const MemorySizes& sizes);

/// What a GPU sets aside of its memory limit, for the driver and for loading.
inline constexpr uint64_t kGpuReservedBytes = 520 << 20;

/// For a device that has `available` bytes beside the weights. Without a `device` of that kind to
/// ask, it leaves out the workspaces of a GPU's kernels.
MemorySizes expected_sizes(DeviceKind kind, uint64_t available, uint64_t host_bytes,
                           const Program& program, const ExecutorOptions& options,
                           const Device* device = nullptr, const ExpertSizes& experts = {});

/// All device memory of an executor, sized to the options and to what the device has left.
struct StepMemory : MemorySizes {
  StepMemory(Device& device, const Program& program, const ExecutorOptions& options,
             const ExpertSizes& expert_sizes = {});

  Buffer table;
  Buffer trunk_arena;
  Buffer head_arena;
  Buffer readout_workspace;
  Buffer results;
  Buffer target_logprobs;
  Buffer draft_table;
  Buffer accepted;
  /// See MaskLayout.
  Buffer masks;
  /// See ImageStore.
  Buffer embeddings;
  /// By the name of the kernel whose launches share it.
  std::map<std::string_view, Buffer> workspaces;
  /// One for each of the program's inputs.
  std::vector<Buffer> inputs;
  Buffer heap;
};

}  // namespace reprise
