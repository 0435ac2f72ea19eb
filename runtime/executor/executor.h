#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/device/device.h"
#include "runtime/executor/run.h"
#include "runtime/executor/speculation.h"
#include "runtime/weights/device_weights.h"

namespace reprise {

inline constexpr int32_t kMaxStepRows = 65536;
inline constexpr int32_t kGpuStepRows = 8192;
inline constexpr int32_t kCpuStepRows = 512;
inline constexpr int32_t kMaxRuns = 4096;

struct ExecutorOptions {
  /// The most rows in a step. 0 means the device's default, or fewer if memory is short.
  int32_t step_rows = 0;
  /// The most runs in a step.
  int32_t runs = 1;
  /// The longest sequence. 0 means the model's limit, or what fits.
  int32_t context = 0;
  /// Memory is taken for this many sequences of that length, or as much of it as there is.
  /// One such sequence always fits.
  int32_t sequences = 1;
  /// Also takes memory, if there is any, for a step in which every run is a fork.
  bool forks = false;
  /// Also takes memory for a cache in the same heap: `cache_bytes`, or a share of what is free.
  bool has_cache = false;
  std::optional<uint64_t> cache_bytes;
  /// Whether an engine should `overtake`. The default is yes on a GPU.
  std::optional<bool> runs_ahead;
  /// If not 0, a sequence has the KV of at most this many positions on the device, and the rest in
  /// pinned host memory.
  int32_t kv_resident = 0;
  /// The most tokens that an engine verifies for a sequence in one step, up to kMaxSpec. 0 is off.
  int32_t spec = 0;
  DrafterKind drafter = DrafterKind::kAuto;
};

/// For the wide steps of plans.
ExecutorOptions for_plans(ExecutorOptions options);

struct StepOptions {
  /// Launches the operations one by one instead of replaying the graphs.
  bool eager = false;
  /// If set, receives the logits of each read, `vocabulary` floats apiece.
  float* logits = nullptr;
  /// Without it `StepResults::reads` is empty, which spares their copy.
  bool draws = true;
  /// If set, receives the logits of the drafter: pass by pass, a row for each run in that pass.
  float* draft_logits = nullptr;
};

/// In the order of the runs and of their reads. Valid from the wait for their step to the next step
/// after that.
struct StepResults {
  std::span<const OutputResult> reads;
  std::span<const float> target_logprobs;
  /// `Geometry::hidden` values for each copy that was asked for.
  std::span<const Bf16> hidden;
  /// If a run has drafts, for each read: how many of the drafts up to its own were accepted.
  std::span<const int32_t> accepted;
};

/// Runs steps of one program. All device memory is taken, and all graphs are captured, when it is
/// made. The device, the program and the weights must outlive it.
class Executor {
 public:
  Executor(Device& device, const Program& program, const DeviceWeights& weights,
           const ExecutorOptions& options);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  /// One pass over the weights; returns when it is done. If it is refused, for OutOfMemory too,
  /// no slot or checkpoint has changed.
  StepResults step(std::span<const Run> runs, const StepOptions& options = {});
  /// The same without the wait. Its slots and checkpoints can be continued by the next step at
  /// once.
  StepResults queue(std::span<const Run> runs, const StepOptions& options = {});
  /// Queues a step, and waits for those before it, so the device has work while the host reads
  /// their results. Those are valid until the next call.
  StepResults overtake(std::span<const Run> runs);
  /// Waits for all queued steps.
  void finish();
  /// Runs a step and returns its launches for a profiler, the head's too up to 64 reads. They may
  /// be launched again until the next step; its sequences are then worthless.
  std::vector<Operation> launches_of(std::span<const Run> runs);

  const Geometry& geometry() const;
  /// A step may have `rows` rows, `runs` runs, and `seen` seen tokens over all of its reads.
  const StepLimits& limits() const;
  int32_t context() const;
  bool runs_ahead() const;
  const Speculation& speculation() const;
  const Heap& heap() const;
  Heap& heap();
  /// Where the heap's blocks are.
  Blocks blocks() const;
  /// Of any block, a streamed page too. Throws OutOfMemory if that cannot be pinned.
  std::byte* address_of(BlockId block);
  /// The budget of a cache in the heap.
  uint64_t cache_bytes() const;
  /// What the scan's workspace and the head's arena, with its logits, take.
  uint64_t scan_and_head_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace reprise
