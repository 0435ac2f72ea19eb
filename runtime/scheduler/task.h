#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/support/error.h"
#include "runtime/cache/prefix_cache.h"
#include "runtime/executor/step_runner.h"

namespace reprise {

struct Batch;
struct StepBudget;
class PlanRecorder;
class Task;

/// Counts up from 1 in the order of submission, which is the order of seniority.
using RequestId = uint64_t;

/// What a task would take of a step that had no limits.
struct Demand {
  /// 1 while it decodes.
  int64_t rows = 0;
  int32_t runs = 1;
  /// Entries in the step's lists of seen tokens.
  int32_t seen = 0;
  /// The tokens before its next row.
  int32_t position = 0;
};

/// The tokens that a task would like to find in the cache.
struct WantedPrefix {
  std::string_view salt;
  std::span<const TokenId> tokens;
  /// The deepest position that it could resume from.
  int32_t limit = 0;
  /// If set, it needs each token's score too, with this many of the likeliest tokens.
  std::optional<int32_t> scores;
  /// It would rather compute fewer tokens than these itself than wait for them.
  int32_t least_gain = 0;
  /// If not 0, the length of a plan's head, which is worth waiting for however short it is.
  int32_t head = 0;
  /// See Inquiry.
  bool insists = false;

  Lookup lookup() const {
    return {.salt = salt, .tokens = tokens, .limit = limit, .scores = scores, .insists = insists};
  }
};

/// A sequence that a task is computing, and leaves in the cache as it goes.
struct Prefill {
  Task* task = nullptr;
  /// Tells the task's prefills apart.
  int32_t index = 0;
  std::string_view salt;
  std::span<const TokenId> tokens;
  /// The tokens that it has mounted, or whose step's results have been taken.
  int32_t done = 0;
  /// If set, it leaves the tokens' scores too, with this many of the likeliest tokens.
  std::optional<int32_t> scores;
};

/// A request of either kind, as the scheduler sees it. It is mounted, and then takes part in steps
/// until it has finished. At most two of its steps are queued at a time.
class Task {
 public:
  explicit Task(RequestId id) : id_(id) {}
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  RequestId id() const { return id_; }
  /// Generation keeps a live sequence between steps, and `parallel` limits how many do.
  virtual bool is_generation() const = 0;
  /// Only a mounted task runs, or holds device memory.
  virtual bool is_mounted() const = 0;
  virtual bool is_finished() const = 0;

  /// Returns nothing if it does not use the cache.
  virtual std::optional<WantedPrefix> wanted_prefix() = 0;
  /// Appends the prefills that it has not completed.
  virtual void list_prefills(std::vector<Prefill>& prefills) = 0;
  /// Asks for a checkpoint in one of its prefills, from which another task will resume.
  virtual void mark_fork(int32_t prefill, int32_t position) = 0;
  /// Takes what the cache holds. Returns the Mount::arrival before which it cannot run.
  virtual uint64_t mount() = 0;

  /// The most rows that it can want, which is known before it is mounted.
  virtual int64_t most_rows() const { return INT64_MAX; }
  virtual Demand demand() const = 0;
  /// Numbers the last crowded step that it sat out, or is 0. See `take_turns` in step_filling.cpp.
  int64_t missed_turn = 0;
  /// Whether its next runs need no result of the queued step, in which `load` sequences decode.
  virtual bool can_run_ahead(int32_t load) const = 0;
  /// Appends as many runs as the budget allows, perhaps none, and charges them to it. If there are
  /// any, `confirm` or `retract` follows.
  virtual void add_runs(Batch& batch, StepBudget& budget) = 0;
  /// The step with its latest runs has been queued.
  virtual void confirm() = 0;
  /// The step with its latest runs was refused.
  virtual void retract() = 0;
  /// Takes the results of its oldest queued runs. `results` holds only theirs.
  virtual void absorb(std::span<const Run> runs, StepResults results) = 0;

  // These three are for a task whose run in the latest step has masked reads.
  /// Starts on the masks of its next token and of those after each draft.
  virtual void request_masks(std::span<const TokenId> /*drafts*/) {}
  virtual bool has_masks() const { return true; }
  /// The masks that are ready. The run's draws past them will not count.
  virtual std::vector<TokenMask> take_masks() { return {}; }

  /// Leaves what it has computed to the cache, and frees its memory. If it is mounted again, it
  /// gives the same bits.
  virtual void evict() = 0;
  /// Starts again in the way that takes the least memory. Returns false if it already has.
  virtual bool fall_back() = 0;
  /// Finishes with an error.
  virtual void abandon(const Error& error) = 0;
  /// Hands the result of a finished task to the request's `on_finish`.
  virtual void deliver() = 0;

  /// Has it tell `watcher`, which may be null, what a step does not show: mounts and roll-backs.
  void report_to(PlanRecorder* watcher) { recorder_ = watcher; }
  /// The prompt and the answer so far, if it generates.
  virtual std::span<const TokenId> sequence() const { return {}; }

 protected:
  PlanRecorder* recorder() const { return recorder_; }

 private:
  RequestId id_;
  PlanRecorder* recorder_ = nullptr;
};

}  // namespace reprise
