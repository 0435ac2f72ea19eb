#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/device/device.h"
#include "runtime/executor/step_runner.h"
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
  /// If the weights have their experts on the host: the most of them on the device. By default they
  /// take what memory is left.
  std::optional<int64_t> expert_cache;
  /// If not 0, images are resized to this many tokens at most, which then take less memory.
  int32_t image_tokens = 0;
};

/// For the wide steps of plans.
ExecutorOptions for_plans(ExecutorOptions options);

/// Runs steps of one program. All device memory is taken, and all graphs are captured, when it is
/// made. The device, the program and the weights must outlive it.
class Executor final : public StepRunner {
 public:
  Executor(Device& device, const Program& program, const DeviceWeights& weights,
           const ExecutorOptions& options);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor() override;

  /// Queues a step and waits for it.
  StepResults step(std::span<const Run> runs, const StepOptions& options = {});
  StepResults queue(std::span<const Run> runs, const StepOptions& options = {}) override;
  StepResults overtake(std::span<const Run> runs, const StepOptions& options = {}) override;
  void finish() override;
  void queue_head(std::span<const TokenMask> masks) override;
  bool is_trunk_done() const override;
  std::vector<TokenId> await_drafts(size_t run) override;

  /// Runs a step and returns its launches for a profiler, the head's too up to 64 reads. They may
  /// be launched again until the next step; its sequences are then worthless.
  std::vector<Launch> launches_of(std::span<const Run> runs);

  const Geometry& geometry() const override;
  const StepLimits& limits() const override;
  int32_t context() const override;
  bool runs_ahead() const override;
  const Speculation& speculation() const override;
  ExpertCounts expert_counts() const override;
  int32_t most_image_tokens() const override;
  int64_t encoded_images() const override;
  /// The experts that the device has room for now, or 0 if it has no cache of them.
  int64_t expert_slots() const;
  /// Says how experts and sequences share the device. Empty if it has no cache of experts.
  std::string expert_split() const;
  const Heap& heap() const override;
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
