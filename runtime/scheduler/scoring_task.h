#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/cache/prefix_cache.h"
#include "runtime/plan/cursor.h"
#include "runtime/scheduler/scoring.h"
#include "runtime/scheduler/task.h"

namespace reprise {

class CheckpointBudget;

/// A plan in progress. No run of it depends on a result, so its steps can always be queued ahead.
class ScoringTask final : public Task {
 public:
  /// A plan that `runner` cannot run has finished at once, with its error.
  ScoringTask(RequestId id, ScoringRequest request, const StepRunner& runner, PrefixCache* cache);

  bool is_generation() const override { return false; }
  bool is_mounted() const override { return progress_ != nullptr; }
  bool is_finished() const override { return is_finished_; }

  std::optional<WantedPrefix> wanted_prefix() override;
  void list_prefills(std::vector<Prefill>& prefills) override;
  void mark_fork(int32_t prefill, int32_t position) override;
  uint64_t mount() override;

  int64_t most_rows() const override { return tokens_; }
  Demand demand() const override;
  bool can_run_ahead(int32_t /*load*/) const override { return true; }
  void add_runs(Batch& batch, StepBudget& budget) override;
  void confirm() override;
  void retract() override;
  void absorb(std::span<const Run> runs, StepResults results) override;

  void evict() override;
  /// A tree's checkpoints may not fit, but one sequence always does. So each result gets a sequence
  /// of its own, without the cache.
  bool fall_back() override;
  void abandon(const Error& error) override;
  void deliver() override;

 private:
  /// A planned run that leaves something in the cache.
  struct CachedRun {
    /// From position 0 to its last mark.
    std::vector<TokenId> tokens;
    std::vector<Mark> marks;
    /// See Prefill.
    int32_t done = 0;
  };
  /// What one step's piece of a CachedRun leaves.
  struct PendingDeposit {
    CachedRun* run = nullptr;
    int32_t end = 0;
    std::vector<Kept> kept;
    /// Among the task's reads in that step, the one that was added only to check the rows.
    std::optional<int32_t> probe;
  };
  struct QueuedCut {
    PlanCursor::Cut cut;
    std::vector<PendingDeposit> deposits;
  };
  /// All that an eviction discards.
  struct Progress {
    explicit Progress(std::span<const PlannedRun> runs) : cursor(runs) {}

    PlanCursor cursor;
    /// The position at which its deepest run starts.
    int32_t deepest = 0;
    /// By the index of the planned run.
    std::map<int32_t, CachedRun> cached_runs;
    /// The oldest comes first.
    std::deque<QueuedCut> queued;
  };
  struct Opening {
    /// The tokens before the plan's first branch.
    std::vector<TokenId> trunk;
    std::vector<std::vector<TokenId>> heads;
    /// The heads before this one have been seen in the cache.
    size_t next_head = 0;
  };

  PlanRuns& plan();
  std::vector<Mark> marks_in(const CachedRun& cached, const PlanCursor::Piece& piece,
                             CheckpointBudget& budget) const;
  void plan_deposits(Batch& batch, QueuedCut& queued, CheckpointBudget& budget);
  void finish();

  ScoringRequest request_;
  const StepRunner& runner_;
  PrefixCache* cache_;
  /// As the cache has it: see `cache_scope`.
  std::string salt_;
  /// It is made anew after an eviction, since it holds what was mounted.
  std::optional<PlanRuns> plan_;
  std::unique_ptr<Progress> progress_;
  /// Worked out only if there is a prefill to wait for.
  std::optional<Opening> opening_;
  /// Until the end, only the counts of the evicted attempt that had the most to compute.
  PlanOutcome outcome_;
  /// Of all the plan's pieces together.
  int64_t tokens_ = 0;
  bool has_fallen_back_ = false;
  bool is_finished_ = false;
};

}  // namespace reprise
