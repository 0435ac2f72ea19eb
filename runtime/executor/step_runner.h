#pragma once

#include <functional>
#include <span>
#include <vector>

#include "kernels/expert_cache/expert_counts.h"
#include "kernels/step/step_limits.h"
#include "runtime/executor/run.h"
#include "runtime/executor/speculation.h"
#include "runtime/state/geometry.h"
#include "runtime/state/heap.h"

namespace reprise {

class Launch;
struct PackedStep;

struct StepOptions {
  /// Launches the operations one by one instead of replaying the graphs.
  bool eager = false;
  /// If set, receives the logits of each read, `vocabulary` floats apiece.
  float* logits = nullptr;
  /// Without it `StepResults::reads` is empty, which spares their copy.
  bool draws = true;
  /// If set, receives the logits of the drafter: pass by pass, a row for each run in that pass.
  float* draft_logits = nullptr;
  /// With `eager`, it is called after each launch, whose results it may download.
  std::function<void(const Launch&)> after_launch;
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

/// The tokens that a read may draw: `mask_words` words, or none if it may draw any.
using TokenMask = std::span<const uint32_t>;

/// What a scheduler needs of whatever runs its steps: an Executor, or a stand-in without a device.
class StepRunner {
 public:
  virtual ~StepRunner() = default;

  /// Packs and starts one pass over the weights. Its slots and checkpoints can be continued by the
  /// next step at once. If it is refused, for OutOfMemory too, none of them has changed.
  virtual StepResults queue(std::span<const Run> runs, const StepOptions& options = {}) = 0;
  /// Queues a step, and waits for those before it, so the device has work while the host reads
  /// their results. Those are valid until the next call.
  virtual StepResults overtake(std::span<const Run> runs, const StepOptions& options = {}) = 0;
  /// Waits for all queued steps.
  virtual void finish() = 0;

  // A step with masked reads is queued only up to the end of its trunk, so that the host can make
  // the masks meanwhile. These three are for such a step.
  /// Queues the rest, with a mask for each masked read. `queue`, `overtake` and `finish` do that
  /// without masks if it is still due.
  virtual void queue_head(std::span<const TokenMask> masks) = 0;
  virtual bool is_trunk_done() const = 0;
  /// The drafts of a run that uses the drafter, by the run's index. It waits for the drafter only.
  virtual std::vector<TokenId> await_drafts(size_t run) = 0;

  virtual const Geometry& geometry() const = 0;
  /// The memory of sequences, which the cache shares.
  virtual const Heap& heap() const = 0;
  /// A step may have `rows` rows, `runs` runs, and `seen` seen tokens over all of its reads.
  virtual const StepLimits& limits() const = 0;
  virtual int32_t context() const = 0;
  /// Whether `overtake` is worth using.
  virtual bool runs_ahead() const = 0;
  virtual const Speculation& speculation() const = 0;
  /// Of all steps that have ended, and perhaps of later ones. Zeros if all experts are on the
  /// device.
  virtual ExpertCounts expert_counts() const { return {}; }
  /// The most tokens in one image, or 0 if it reads none.
  virtual int32_t most_image_tokens() const { return 0; }
  /// How often a vision tower has run.
  virtual int64_t encoded_images() const { return 0; }

  /// If set, it sees each step that is queued, before any of its slots and checkpoints changes.
  std::function<void(std::span<const Run>, const PackedStep&)> on_step;
};

}  // namespace reprise
