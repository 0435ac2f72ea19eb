#pragma once

#include <limits>
#include <memory>
#include <optional>

#include "runtime/plan/recorder.h"
#include "runtime/scheduler/admission.h"
#include "runtime/scheduler/drafting.h"
#include "runtime/scheduler/generation.h"
#include "runtime/scheduler/mask_workers.h"
#include "runtime/scheduler/memory_pressure.h"
#include "runtime/scheduler/scoring.h"

namespace reprise {

/// Runs generation and scoring with continuous batching: each step is one forest of runs from
/// requests of both kinds. Admission decides who runs, `fill_step` shares out a step's rows, and
/// MemoryPressure finds the way out of low memory. Whenever the next step needs no result of the
/// queued one, it is queued before the host waits.
///
/// One thread drives it, and nothing else may use the runner while a request is pending. The runner
/// and the cache, which is optional, must outlive it.
class Scheduler {
 public:
  /// `parallel` limits the generations that run at once. It is at most the runner's runs.
  explicit Scheduler(StepRunner& runner, PrefixCache* cache = nullptr,
                     int32_t parallel = std::numeric_limits<int32_t>::max(),
                     StepPacer::Settings pace = {});

  /// Records what the steps do, and hands `sink` each request's plan when it ends or is cancelled.
  /// Call it before the first request. It takes over the runner's `on_step`.
  void record_plans(PlanSink sink);

  /// Queues a generation, or refuses it. Groups share the seats evenly.
  RequestId submit(GenerationRequest request, GroupId group = 0);
  /// Queues a plan. A refusal arrives in its outcome.
  RequestId submit(ScoringRequest request);
  /// Drops a request without calling `on_finish`; the cache keeps what it has computed. Does
  /// nothing if it has finished.
  void cancel(RequestId id);

  /// Runs one step, if there is a request, and calls the callbacks that are due. After an exception
  /// from a callback or the device, the scheduler may only be destroyed.
  void step();
  /// Steps until every request has finished.
  void drain();

  /// The most generations that run at once.
  int32_t parallel() const { return admission_.parallel(); }
  bool is_pending(RequestId id) const { return admission_.find(id) != nullptr; }
  /// Requests that run or wait.
  int64_t pending() const { return admission_.size(); }
  /// Pending requests whose turn has come.
  int64_t running() const;
  /// See Admission::promised_bytes.
  uint64_t sequence_bytes() const { return admission_.promised_bytes(); }
  int64_t preemptions() const { return preemptions_; }

 private:
  /// Queues a step on an idle runner. Returns nothing if no request can run, or one was preempted.
  std::optional<Batch> queue_next();
  /// Queues a step behind the queued one, and waits for the older. Returns nothing, without
  /// waiting, if that step's results are needed first.
  std::optional<Batch> queue_ahead();
  void preempt(const OutOfMemory& cause);
  void report_speed(const Batch& batch);
  void retire_finished();
  RequestId add(std::unique_ptr<Task> task, GroupId group = 0);
  void remove(Task& task);

  StepRunner& runner_;
  PrefixCache* cache_;
  /// Null unless plans are recorded. The runner shares it, since it may outlive the scheduler.
  std::shared_ptr<PlanRecorder> recorder_;
  DraftingTogether drafting_;
  MaskWorkers mask_workers_;
  Admission admission_;
  MemoryPressure pressure_;
  StepPacer pacer_;
  std::chrono::steady_clock::time_point last_step_end_;
  RequestId next_id_ = 1;
  int64_t preemptions_ = 0;
  /// A step that is queued, and whose results have not been taken.
  std::optional<Batch> ahead_;
};

}  // namespace reprise
