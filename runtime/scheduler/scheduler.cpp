#include "runtime/scheduler/scheduler.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <memory>
#include <utility>

#include "kernels/support/format.h"
#include "runtime/scheduler/generation_task.h"
#include "runtime/scheduler/masked_head.h"
#include "runtime/scheduler/scoring_task.h"
#include "runtime/support/log.h"

namespace reprise {
namespace {

using Clock = std::chrono::steady_clock;

/// The task that holds memory, if only one does.
Task* only_mounted(std::span<Task* const> tasks) {
  if (std::ranges::count_if(tasks, &Task::is_mounted) != 1) return nullptr;
  return *std::ranges::find_if(tasks, &Task::is_mounted);
}

}  // namespace

Scheduler::Scheduler(StepRunner& runner, PrefixCache* cache, int32_t parallel,
                     StepPacer::Settings pace)
    : runner_(runner),
      cache_(cache),
      admission_(runner, cache, std::clamp(parallel, 1, runner.limits().runs)),
      pressure_(cache),
      pacer_(pace) {}

void Scheduler::record_plans(PlanSink sink) {
  recorder_ = std::make_shared<PlanRecorder>(std::move(sink));
  runner_.on_step = std::bind_front(&PlanRecorder::note_step, recorder_);
}

RequestId Scheduler::submit(GenerationRequest request, GroupId group) {
  if (pending() == 0) drafting_ = {};
  return add(std::make_unique<GenerationTask>(next_id_, std::move(request), runner_, cache_,
                                              drafting_, mask_workers_),
             group);
}

RequestId Scheduler::submit(ScoringRequest request) {
  return add(std::make_unique<ScoringTask>(next_id_, std::move(request), runner_, cache_));
}

RequestId Scheduler::add(std::unique_ptr<Task> task, GroupId group) {
  task->report_to(recorder_.get());
  admission_.add(std::move(task), group);
  return next_id_++;
}

void Scheduler::cancel(RequestId id) {
  if (Task* task = admission_.find(id)) remove(*task);
}

int64_t Scheduler::running() const {
  return std::ranges::count_if(admission_.active(), [](const Task* task) {
    return task->is_generation() || task->is_mounted();
  });
}

void Scheduler::step() {
  if (pending() == 0) return;
  const bool was_ahead = ahead_.has_value();
  if (const std::optional<Batch> current = was_ahead ? std::exchange(ahead_, {}) : queue_next()) {
    queue_masked_head(*current, runner_, mask_workers_);
    ahead_ = queue_ahead();
    if (!ahead_) runner_.finish();
    report_speed(*current);
    current->absorb();
  } else {
    // All requests may be waiting for their masks, or for a cold tier, whose threads need the core.
    constexpr std::chrono::microseconds kPause(200);
    mask_workers_.await_job(kPause);
    if (cache_ != nullptr && cache_->cold_store(Tier::kRemote) != nullptr)
      std::this_thread::sleep_for(kPause);
  }
  ++drafting_.steps;
  retire_finished();
  if (cache_ != nullptr) cache_->tend(/*is_alone=*/pending() <= 1);
}

void Scheduler::drain() {
  while (pending() > 0) step();
}

std::optional<Batch> Scheduler::queue_next() {
  admission_.share_seats();
  std::vector<Task*> tasks = admission_.admit();
  if (tasks.empty() && admission_.await_arrivals()) tasks = admission_.admit();
  while (true) {
    Batch next = fill_step(tasks, runner_, cache_, pressure_.allowance(), pacer_);
    if (next.runs.empty()) return std::nullopt;
    try {
      next.queued_at = Clock::now();
      next.results = runner_.queue(next.runs, {.draws = next.draws});
      next.confirm();
      pressure_.relax();
      return next;
    } catch (const OutOfMemory& error) {
      next.retract();
      if (pressure_.relieve(error, next, only_mounted(admission_.active()) != nullptr)) continue;
      preempt(error);
      return std::nullopt;
    }
  }
}

std::optional<Batch> Scheduler::queue_ahead() {
  const auto can_run_ahead = [&](const Task* task) {
    return task->can_run_ahead(admission_.generations());
  };
  const auto holds_back = [&](const Task* task) {
    return task->is_mounted() && admission_.has_arrived(*task) && !can_run_ahead(task);
  };
  if (!runner_.runs_ahead() || admission_.has_unfair_seats() ||
      std::ranges::any_of(admission_.active(), holds_back))
    return std::nullopt;
  const std::vector<Task*> tasks = admission_.admit();
  if (!std::ranges::all_of(tasks, can_run_ahead)) return std::nullopt;
  Batch next = fill_step(tasks, runner_, cache_, pressure_.allowance(), pacer_);
  if (next.runs.empty()) return std::nullopt;
  try {
    next.queued_at = Clock::now();
    next.results = runner_.overtake(next.runs, {.draws = next.draws});
  } catch (const OutOfMemory&) {
    // The next step makes room, once this one's results have freed what they can.
    next.retract();
    return std::nullopt;
  }
  next.confirm();
  pressure_.relax();
  return next;
}

void Scheduler::preempt(const OutOfMemory& cause) {
  pressure_.reset();
  if (Task* alone = only_mounted(admission_.active())) {
    if (!alone->fall_back()) alone->abandon(cause);
    return;
  }
  log_debug(text("a request gives way, and will be computed again: {}", cause.what()));
  ++preemptions_;
  admission_.preempt_youngest();
}

// The pacer sizes steps by this speed, and the disk tier weighs a restore against it.
void Scheduler::report_speed(const Batch& batch) {
  const Clock::time_point now = Clock::now();
  const std::chrono::duration<double> elapsed =
      now - std::max(batch.queued_at, std::exchange(last_step_end_, now));
  if (batch.prefill_rows < kChunkRows) return;
  pacer_.note(batch.work, 1000 * elapsed.count());
  if (cache_ != nullptr) cache_->note_prefill(batch.prefill_rows, elapsed.count());
}

void Scheduler::retire_finished() {
  std::vector<Task*> finished;
  for (Task* task : admission_.active()) {
    if (task->is_finished()) finished.push_back(task);
  }
  for (Task* task : finished) {
    task->deliver();
    remove(*task);
  }
}

void Scheduler::remove(Task& task) {
  if (ahead_ && !ahead_->forget(task)) {
    ahead_.reset();
    runner_.finish();
  }
  if (recorder_) recorder_->finish(task.id(), task.sequence());
  admission_.remove(task);
  if (pending() > 0) return;
  pressure_.reset();
  if (cache_ != nullptr) cache_->rest();
}

}  // namespace reprise
