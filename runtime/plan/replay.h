#pragma once

#include <optional>

#include "runtime/executor/executor.h"
#include "runtime/plan/stretches.h"

namespace reprise {

/// Runs bound plans. All steps of a batch are queued before the host waits, once, for its results.
/// It keeps the plans' heads, so the executor must outlive it.
class PlanPlayer {
 public:
  explicit PlanPlayer(Executor& executor) : executor_(executor) {}

  /// Adds a merged plan of tokens to the next batch, or refuses it.
  void add(const Plan& plan);
  /// An outcome for each plan added. The next batch starts empty, also after a failure.
  std::vector<PlanOutcome> replay();

  PlanOutcome replay(const Plan& plan);

 private:
  Executor& executor_;
  Heads heads_;
  std::optional<Stretches> batch_;
  size_t plans_ = 0;
};

/// What a replay would take, worked out without a device.
struct PlanCosts {
  PlanOutcome outcome;
  /// Those of the computed tokens that later replays mount.
  int64_t head_tokens = 0;
  int64_t steps = 0;
  /// Runs that start from another's recurrent state, and open pages that are copied for one.
  int64_t handoffs = 0;
  int64_t splices = 0;
  uint64_t peak_kv_bytes = 0;
  /// States and open chunks.
  uint64_t peak_recurrent_bytes = 0;
};

PlanCosts costs_of(const Plan& plan, const Geometry& geometry, const StepLimits& limits);

}  // namespace reprise
