#include "runtime/scheduler/scoring_task.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "runtime/plan/recorder.h"
#include "runtime/scheduler/step_filling.h"

namespace reprise {
namespace {

/// Fewer tokens are computed twice in about the time of one more pass over the weights.
constexpr int32_t kLeastPlanGain = 128;

/// Puts a step's results in their places. Returns whether all of them are finite.
bool scatter(const StepResults& results, const PlanCursor::Cut& cut, size_t width) {
  bool is_finite = true;
  const auto checked = [&](float value) {
    is_finite &= std::isfinite(value);
    return value;
  };
  for (size_t i = 0; i < cut.logprobs.size(); ++i)
    *cut.logprobs[i] = checked(results.target_logprobs[i]);
  for (size_t i = 0; i < cut.hidden.size(); ++i) {
    std::ranges::transform(results.hidden.subspan(i * width, width), cut.hidden[i],
                           [&](Bf16 value) { return checked(to_float(value)); });
  }
  return is_finite;
}

}  // namespace

ScoringTask::ScoringTask(RequestId id, ScoringRequest request, const StepRunner& runner,
                         PrefixCache* cache)
    : Task(id),
      request_(std::move(request)),
      runner_(runner),
      cache_(request_.uses_cache ? cache : nullptr),
      salt_(cache_scope(request_.plan.cache_salt, request_.plan.adapter.get())) {
  try {
    plan();
    check_images(request_.plan.images, tokens_, runner.most_image_tokens(),
                 runner.geometry().vocabulary);
  } catch (const Error& error) {
    abandon(error);
  }
}

PlanRuns& ScoringTask::plan() {
  if (!plan_)
    tokens_ = plan_.emplace(request_.plan, runner_.geometry(), runner_.context()).tokens();
  return *plan_;
}

std::optional<WantedPrefix> ScoringTask::wanted_prefix() {
  if (cache_ == nullptr) return std::nullopt;
  if (!opening_) opening_ = {plan().opening(), plan().heads()};
  auto& [trunk, heads, next_head] = *opening_;
  WantedPrefix wanted{.salt = salt_, .tokens = trunk, .least_gain = kLeastPlanGain};
  for (; next_head < heads.size(); ++next_head) {
    const std::span<const TokenId> head = heads[next_head];
    const auto length = static_cast<int32_t>(head.size());
    // A head whose last row gives a result is stored without that row.
    const Hit hit = cache_->peek({.salt = wanted.salt, .tokens = head, .limit = length});
    if (hit.position + 1 >= length) continue;
    wanted.head = length - 1;
    if (std::ranges::mismatch(head, trunk).in1 != head.end()) wanted.tokens = head;
    break;
  }
  wanted.limit = static_cast<int32_t>(wanted.tokens.size());
  return wanted;
}

void ScoringTask::list_prefills(std::vector<Prefill>& prefills) {
  if (!progress_) return;
  for (const auto& [index, run] : progress_->cached_runs) {
    if (run.done < std::ssize(run.tokens))
      prefills.push_back({this, index, salt_, run.tokens, run.done});
  }
}

void ScoringTask::mark_fork(int32_t prefill, int32_t position) {
  std::vector<Mark>& marks = progress_->cached_runs.at(prefill).marks;
  auto at = std::ranges::lower_bound(marks, position, {}, &Mark::position);
  if (at == marks.end() || at->position != position)
    at = marks.insert(at, {position, Reason::kFork});
  at->reason = std::max(at->reason, Reason::kFork);
}

uint64_t ScoringTask::mount() {
  PlanRuns::MountObserver on_mount;
  if (recorder() != nullptr)
    on_mount = std::bind_front(&PlanRecorder::note_mount, recorder(), id());
  plan().mount(cache_, on_mount);
  const std::span<const PlannedRun> runs = plan().runs();
  progress_ = std::make_unique<Progress>(runs);
  for (const PlannedRun& run : runs) progress_->deepest = std::max(progress_->deepest, run.start);
  for (int32_t i = 0; i < std::ssize(runs); ++i) {
    if (runs[i].marks.empty()) continue;
    std::vector<TokenId> tokens = plan().sequence_of(i);
    tokens.resize(runs[i].marks.back().position);
    progress_->cached_runs[i] = {std::move(tokens), runs[i].marks, runs[i].start};
  }
  if (progress_->cursor.rows_left() == 0) finish();
  return cache_ != nullptr ? cache_->latest_arrival() : 0;
}

Demand ScoringTask::demand() const {
  if (!progress_) return {};
  return {.rows = progress_->cursor.rows_left(),
          .runs = progress_->cursor.runs_left(),
          .position = progress_->deepest};
}

void ScoringTask::add_runs(Batch& batch, StepBudget& budget) {
  PlanCursor::Cut cut = progress_->cursor.cut(batch.runs, budget.room);
  if (cut.pieces.empty()) return;
  for (Run& run : std::span(batch.runs).last(cut.pieces.size())) {
    run.images = request_.plan.images;
    run.adapter = request_.plan.adapter;
  }
  progress_->queued.push_back({std::move(cut)});
  plan_deposits(batch, progress_->queued.back(), budget.checkpoints);
}

std::vector<Mark> ScoringTask::marks_in(const CachedRun& cached, const PlanCursor::Piece& piece,
                                        CheckpointBudget& budget) const {
  const auto after = [&](int32_t position) {
    return std::ranges::upper_bound(cached.marks, position, {}, &Mark::position);
  };
  if (!cache_->needs_checkpoints()) {
    // Pages alone cost nothing more, and are left as they come, for the requests that wait.
    const int32_t end = std::min(piece.end, cached.marks.back().position);
    return end > piece.start ? std::vector<Mark>{{end, Reason::kEnd}} : std::vector<Mark>();
  }
  std::vector<Mark> marks(after(piece.start), after(piece.end));
  budget.thin_for_plan(marks);
  return marks;
}

void ScoringTask::plan_deposits(Batch& batch, QueuedCut& queued, CheckpointBudget& budget) {
  const std::span<const PlanCursor::Piece> pieces = queued.cut.pieces;
  const std::span<Run> runs = std::span(batch.runs).last(pieces.size());
  int32_t reads = 0;
  for (size_t i = 0; i < pieces.size(); reads += static_cast<int32_t>(runs[i++].reads.size())) {
    const auto found = progress_->cached_runs.find(pieces[i].run);
    if (found == progress_->cached_runs.end()) continue;
    Run& run = runs[i];
    const std::vector<Mark> marks = marks_in(found->second, pieces[i], budget);
    PendingDeposit deposit{.run = &found->second, .end = pieces[i].end};
    // The run points into it.
    deposit.kept.reserve(marks.size());
    for (const Mark& mark : marks)
      run.checkpoints.push_back({mark.position, &deposit.kept.emplace_back(mark.reason).prefix});
    // NaN in a state or a page reaches every later row, so one read tells whether to keep them.
    if (!marks.empty() &&
        (run.reads.empty() || run.reads.back().position < marks.back().position - 1)) {
      deposit.probe = reads + static_cast<int32_t>(run.reads.size());
      run.reads.push_back({.position = marks.back().position - 1});
      batch.draws = true;
    }
    queued.deposits.push_back(std::move(deposit));
  }
}

void ScoringTask::confirm() { progress_->cursor.advance(progress_->queued.back().cut); }

void ScoringTask::retract() { progress_->queued.pop_back(); }

void ScoringTask::absorb(std::span<const Run> /*runs*/, StepResults results) {
  const QueuedCut queued = std::move(progress_->queued.front());
  progress_->queued.pop_front();
  if (!scatter(results, queued.cut, runner_.geometry().hidden)) {
    return abandon(Error("the model's results are not finite; its weights may be damaged",
                         ErrorCode::kDevice));
  }
  for (const auto& [run, end, kept, probe] : queued.deposits) {
    run->done = end;
    if (!probe || results.reads[*probe].sampled.token != kNoToken)
      cache_->store({.salt = salt_, .tokens = run->tokens, .kept = kept});
  }
  if (progress_->cursor.rows_left() == 0 && progress_->queued.empty()) finish();
}

void ScoringTask::finish() {
  PlanOutcome outcome = plan().outcome();
  // What a plan mounts of its own earlier attempt is no hit.
  if (outcome_.computed_tokens > outcome.computed_tokens) {
    outcome.computed_tokens = outcome_.computed_tokens;
    outcome.cached_tokens = outcome_.cached_tokens;
  }
  outcome_ = std::move(outcome);
  is_finished_ = true;
  evict();
}

void ScoringTask::evict() {
  if (!progress_) return;
  if (!is_finished_) {
    const PlanOutcome attempt = plan().outcome();
    if (attempt.computed_tokens > outcome_.computed_tokens) {
      outcome_.computed_tokens = attempt.computed_tokens;
      outcome_.cached_tokens = attempt.cached_tokens;
    }
  }
  progress_.reset();
  plan_.reset();
}

bool ScoringTask::fall_back() {
  if (std::exchange(has_fallen_back_, true)) return false;
  evict();
  cache_ = nullptr;
  try {
    request_.plan = share_nothing(request_.plan);
    plan();
  } catch (const Error& error) {
    abandon(error);
  }
  return true;
}

void ScoringTask::abandon(const Error& error) {
  outcome_ = {.error = error.what(), .error_code = error.code()};
  is_finished_ = true;
  evict();
}

void ScoringTask::deliver() {
  if (request_.on_finish) request_.on_finish(std::move(outcome_));
}

}  // namespace reprise
