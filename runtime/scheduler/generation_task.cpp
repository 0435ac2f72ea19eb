#include "runtime/scheduler/generation_task.h"

#include <algorithm>
#include <utility>

#include "kernels/support/format.h"
#include "kernels/support/random.h"
#include "runtime/plan/recorder.h"
#include "runtime/scheduler/step_filling.h"

namespace reprise {
namespace {

/// A step's delay costs more than computing fewer tokens twice.
constexpr int32_t kLeastGain = 32;

template <typename T>
const T& take_first(std::span<const T>& items) {
  const T& first = items.front();
  items = items.subspan(1);
  return first;
}

}  // namespace

GenerationTask::GenerationTask(RequestId id, GenerationRequest request, const StepRunner& runner,
                               PrefixCache* cache, DraftingTogether& together, MaskWorkers& workers)
    : Task(id),
      request_(std::move(request)),
      runner_(runner),
      vocabulary_(runner.geometry().vocabulary),
      cache_(cache, request_),
      drafting_(runner.speculation(), together) {
  check_request(request_, runner);
  seen_ = SeenTokens(request_);
  tokens_ = std::move(request_.prompt);
  apply_image_keys(request_.images, 0, tokens_);
  result_.prompt_tokens = last_drawn_ = static_cast<int32_t>(tokens_.size());
  request_.max_tokens = std::min(request_.max_tokens, runner.context() - result_.prompt_tokens);
  if (request_.constraint) masks_.emplace(std::move(request_.constraint), vocabulary_, workers);
}

std::optional<int32_t> GenerationTask::score_width() const {
  if (!request_.prompt_logprobs) return std::nullopt;
  return std::min(*request_.prompt_logprobs, vocabulary_);
}

std::optional<int32_t> GenerationTask::wanted_scores() const {
  return std::ssize(result_.prompt_scores) < result_.prompt_tokens - 1 ? score_width()
                                                                       : std::nullopt;
}

std::optional<WantedPrefix> GenerationTask::wanted_prefix() {
  if (!cache_.is_on()) return std::nullopt;
  return WantedPrefix{.salt = cache_.salt(),
                      .tokens = tokens_,
                      .limit = static_cast<int32_t>(tokens_.size()) - 1,
                      .scores = wanted_scores(),
                      .least_gain = kLeastGain,
                      .insists = request_.handover == Handover::kTakes};
}

void GenerationTask::list_prefills(std::vector<Prefill>& prefills) {
  if (cache_.is_on() && done_ < last_drawn_)
    prefills.push_back({this, 0, cache_.salt(), tokens_, done_, score_width()});
}

uint64_t GenerationTask::mount() {
  const bool is_first = !started_;
  if (is_first) {
    started_ = Clock::now();
    experts_at_start_ = runner_.expert_counts();
  }
  Mount mount = cache_.mount(tokens_, wanted_scores(), recorder() != nullptr);
  if (is_first || mount.hit.position < result_.hit.position) result_.hit = mount.hit;
  if (mount.scores.size() > result_.prompt_scores.size())
    result_.prompt_scores = std::move(mount.scores);
  slot_ = std::move(mount.prefix);
  if (recorder() != nullptr)
    recorder()->note_mount(id(), slot_, std::move(mount.cached_tokens), tokens_);
  done_ = slot_.length;
  is_mounted_ = true;
  if (is_first && request_.on_progress) request_.on_progress(result_);
  return mount.arrival;
}

Demand GenerationTask::demand() const {
  if (turn_ == Turn::kMisses || (turn_ == Turn::kWaits && !has_masks())) return {};
  if (awaits_last_token()) return {};
  return {.rows = std::max(uncomputed(), 1), .seen = seen_count(), .position = slot_.length};
}

void GenerationTask::add_runs(Batch& batch, StepBudget& budget) {
  int32_t rows = 1;
  has_added_ahead_ = uncomputed() == 0 || turn_ == Turn::kWaits;
  if (has_added_ahead_) {
    // The device adds the token that the host has not seen yet.
    const int32_t seen =
        seen_count() + (uncomputed() == 0 && request_.sampling.has_penalty() ? 1 : 0);
    if (seen > budget.seen) return;
    budget.seen -= seen;
    batch.runs.push_back(run_ahead(budget.checkpoints));
  } else if (const DraftChoice drafts = budget.drafts.take(*this); drafts.count > 0) {
    batch.runs.push_back(draft_run(drafts, budget.checkpoints));
  } else {
    rows = rows_that_fit(budget);
    if (rows == 0) return;
    batch.runs.push_back(next_run(rows, budget.checkpoints));
  }
  batch.runs.back().images = request_.images;
  batch.runs.back().adapter = request_.adapter;
  budget.room.rows -= rows;
  --budget.room.runs;
  last_read_ = batch.reads + static_cast<int32_t>(batch.runs.back().reads.size()) - 1;
  batch.draws = true;
}

// Charges the budget for the targets and seen tokens of those rows.
int32_t GenerationTask::rows_that_fit(StepBudget& budget) const {
  int32_t rows = std::min(uncomputed(), budget.room.rows);
  if (wanted_scores()) {
    rows = std::min(rows, budget.room.targets);
    budget.room.targets -= rows;
  }
  if (rows < uncomputed()) return rows;
  // The first list always fits. Without room for its list, a last token waits a step.
  if (seen_count() > budget.seen) return rows - 1;
  budget.seen -= seen_count();
  return rows;
}

Run GenerationTask::next_run(int32_t rows, CheckpointBudget& checkpoints) {
  const std::span<const TokenId> tokens = tokens_;
  const int32_t end = slot_.length + rows;
  Run run{.parent = slot_.length > 0 ? &slot_ : nullptr,
          .tokens = tokens.subspan(slot_.length, rows),
          .slot = &slot_};
  if (request_.prompt_logprobs) {
    // Scores survive an eviction, so they may be ahead of the slot.
    const auto first = static_cast<int32_t>(result_.prompt_scores.size());
    for (int32_t at = first; at < std::min(end, result_.prompt_tokens - 1); ++at) {
      run.reads.push_back({.position = at,
                           .top_logprobs = *request_.prompt_logprobs,
                           .targets = tokens.subspan(at + 1, 1)});
    }
  }
  if (rows == uncomputed() && request_.max_tokens > 0) {
    run.reads.push_back(draw_at(end - 1));
    request_masks({});
  } else if (cache_.is_on() && (run.reads.empty() || run.reads.back().position < end - 1)) {
    // NaN in any state or page reaches these logits, and such a step is not cached.
    run.reads.push_back({.position = end - 1});
  }
  cache_.plan(run, slot_.length, end, static_cast<int32_t>(tokens.size()), checkpoints);
  return run;
}

Read GenerationTask::draw_at(int32_t position) const {
  return {.position = position,
          .sampling = request_.sampling,
          .top_logprobs = request_.top_logprobs,
          .seen = seen_.list(),
          .is_masked = masks_.has_value()};
}

int32_t GenerationTask::most_drafts() const {
  return request_.max_tokens - static_cast<int32_t>(result_.tokens.size()) - 1;
}

DraftChoice GenerationTask::choose_drafts(int32_t most, int32_t load, bool may_use_drafter) const {
  return drafting_.choose(std::min(most, most_drafts()), load, may_use_drafter);
}

Run GenerationTask::draft_run(DraftChoice drafts, CheckpointBudget& checkpoints) {
  verified_ = {tokens_.back()};
  if (!drafts.uses_drafter) drafting_.lookup().draft(tokens_, drafts.count, verified_);
  verified_.resize(1 + drafts.count);
  // A lookup may run on into an image's keys.
  for (TokenId& token : verified_) token = std::max(token, 0);
  // The drafter's tokens are known only once it has run.
  request_masks(std::span(verified_).subspan(1, drafts.uses_drafter ? 0 : drafts.count));
  Run run{.parent = &slot_,
          .tokens = verified_,
          .slot = &slot_,
          .provisional = drafts.count,
          .drafts = drafts.count,
          .uses_drafter = drafts.uses_drafter};
  const int32_t end = slot_.length + 1 + drafts.count;
  for (int32_t at = slot_.length; at < end; ++at) run.reads.push_back(draw_at(at));
  cache_.plan(run, slot_.length, end, end, checkpoints);
  return run;
}

bool GenerationTask::can_run_ahead(int32_t load) const {
  if (turn_ != Turn::kDraws || awaits_last_token()) return true;
  return uncomputed() == 0 && !drafting_.expects_drafts(most_drafts() - 1, load);
}

Run GenerationTask::run_ahead(CheckpointBudget& checkpoints) {
  static constexpr TokenId kPlaceholder = 0;
  const int32_t position = slot_.length;
  const bool is_known = std::exchange(turn_, Turn::kDraws) == Turn::kWaits;
  Run run{.parent = position > 0 ? &slot_ : nullptr,
          .tokens = {is_known ? &tokens_.back() : &kPlaceholder, 1},
          .slot = &slot_,
          .provisional = 1,
          .reads = {draw_at(position)},
          .drawn_by = is_known ? -1 : last_read_};
  cache_.plan(run, position, position + 1, position + 1, checkpoints);
  ++rows_ahead_;
  return run;
}

void GenerationTask::retract() {
  cache_.retract();
  if (has_added_ahead_) --rows_ahead_;
}

void GenerationTask::request_masks(std::span<const TokenId> drafts) {
  if (masks_) masks_->request(std::span(tokens_).subspan(result_.prompt_tokens), drafts);
}

std::vector<TokenMask> GenerationTask::take_masks() {
  std::vector<TokenMask> ready;
  if (has_masks()) ready = masks_->masks();
  valid_draws_ = static_cast<int32_t>(ready.size());
  if (ready.empty()) turn_ = Turn::kMisses;
  return ready;
}

void GenerationTask::absorb(std::span<const Run> runs, StepResults results) {
  const Run& run = runs.front();
  if (run.provisional > run.drafts) --rows_ahead_;
  const std::chrono::duration<double, std::milli> elapsed = Clock::now() - *started_;
  if (result_.tokens.empty()) result_.prefill_ms = elapsed.count();
  result_.decode_ms = elapsed.count() - result_.prefill_ms;
  result_.experts = runner_.expert_counts() - experts_at_start_;
  const size_t answered = result_.tokens.size();
  run.drafts > 0 ? absorb_drafts(run, results) : absorb_plain(run, results);
  done_ = slot_.length - rows_ahead_;
  if (request_.forced_tokens && !is_finished_ && result_.tokens.size() > answered) append_forced();
  if (is_finished_) return;
  if (turn_ == Turn::kMisses) turn_ = Turn::kWaits;
  if (turn_ == Turn::kWaits && has_masks() && masks_->failure()) return abandon(*masks_->failure());
  // The row of the token just drawn is under way, and its head will need the mask.
  if (rows_ahead_ > 0) request_masks({});
}

void GenerationTask::absorb_plain(const Run& run, StepResults results) {
  const bool is_prefill = run.tokens.size() > 1 && done_ < last_drawn_;
  const bool is_complete = uncomputed() + rows_ahead_ == 0;
  const bool samples = is_complete && request_.max_tokens > 0;
  for (const Read& asked : run.reads) {
    const OutputResult& read = take_first(results.reads);
    const bool is_score = !asked.targets.empty();
    const float target_logprob = is_score ? take_first(results.target_logprobs) : 0;
    if (is_finished_) return;
    if (read.sampled.token == kNoToken) {
      discard();
      abandon(
          Error(text("the model's logits at position {} are not finite; its weights may be damaged",
                     grouped(asked.position)),
                ErrorCode::kDevice));
    } else if (is_score) {
      const TokenId target =
          without_image_key(request_.images, asked.position + 1, asked.targets[0]);
      result_.prompt_scores.push_back(scored({target, target_logprob}, read, asked.top_logprobs));
    } else if (samples && valid_draws_ > 0) {
      if (const std::optional<FinishReason> reason = append_drawn(read)) finish(*reason);
    }
  }
  if (!is_finished_ && is_complete && !samples) finish(FinishReason::kLength);
  if (is_finished_) return;
  if (turn_ == Turn::kMisses) roll_back();
  // Without checkpoints, a prompt's pages are left as they come, for the requests that wait.
  if (!is_prefill || !cache_.takes_bare_pages())
    return cache_.deposit(tokens_, result_.prompt_scores, nullptr);
  Prefix pages = slot_;
  pages.step_back(pages.length - rows_ahead_);
  cache_.deposit(tokens_, result_.prompt_scores, &pages);
}

void GenerationTask::absorb_drafts(const Run& run, const StepResults& results) {
  const std::span<const OutputResult> reads = results.reads;
  const int32_t accepted = results.accepted[run.drafts];
  if (run.uses_drafter && valid_draws_ > 0) drafting_.note(run.drafts, accepted);
  result_.drafted_tokens += run.drafts;
  std::optional<FinishReason> reason;
  for (int32_t i = 0; i <= accepted && i < valid_draws_ && !reason; ++i) {
    if (reads[i].sampled.token == kNoToken) {
      // NaN in a draft's row reaches the rows before it, so a step without drafts must decide.
      drafting_.turn_off();
      return discard();
    }
    result_.accepted_tokens += i < accepted ? 1 : 0;
    reason = append_drawn(reads[i]);
  }
  // Drafts past the answer's end go like rejected ones.
  roll_back();
  reason ? finish(*reason) : cache_.deposit(tokens_, result_.prompt_scores, nullptr);
}

void GenerationTask::roll_back() {
  slot_.roll_back(static_cast<int32_t>(tokens_.size()) - 1);
  if (recorder() != nullptr) recorder()->note_roll_back(id(), slot_.length);
  cache_.forget_past(slot_.length);
}

void GenerationTask::discard() {
  cache_.discard();
  slot_ = {};
  rows_ahead_ = 0;
  turn_ = Turn::kDraws;
  is_mounted_ = false;
}

void GenerationTask::evict() {
  if (std::exchange(rows_ahead_, 0) > 0) {
    cache_.retract();
    slot_.step_back(slot_.length - 1);
  }
  cache_.deposit(tokens_, result_.prompt_scores, &slot_);
  slot_ = {};
  turn_ = Turn::kDraws;
  is_mounted_ = false;
}

bool GenerationTask::fall_back() {
  if (!cache_.is_on()) return false;
  cache_.turn_off();
  slot_ = {};
  done_ = 0;
  turn_ = Turn::kDraws;
  if (result_.hit.position > 0)
    result_.hit = {.matched = result_.hit.matched, .gap = Gap::kNoMemory};
  return true;
}

void GenerationTask::abandon(const Error& error) {
  result_.error = error.what();
  result_.error_code = error.code();
  finish(FinishReason::kFailed);
}

void GenerationTask::deliver() {
  if (request_.on_finish) request_.on_finish(std::move(result_));
}

std::optional<FinishReason> GenerationTask::append_drawn(const OutputResult& read) {
  last_drawn_ = static_cast<int32_t>(tokens_.size());
  result_.logits_hash = scramble(result_.logits_hash + scramble(read.hash));
  return append(scored(read.sampled, read, request_.top_logprobs));
}

// A row that was queued ahead stays right, and the token that it draws is passed over.
void GenerationTask::append_forced() {
  for (const TokenId token : request_.forced_tokens()) {
    if (token < 0 || token >= vocabulary_) {
      return abandon(Error(text("forced token id {} is out of range; the vocabulary has {} entries",
                                token, grouped(vocabulary_))));
    }
    if (const std::optional<FinishReason> reason = append({{token, 0}})) return finish(*reason);
  }
}

std::optional<FinishReason> GenerationTask::append(ScoredToken scored_token) {
  const TokenId token = scored_token.chosen.token;
  tokens_.push_back(token);
  seen_.note_drawn(token);
  result_.tokens.push_back(std::move(scored_token));
  if (request_.on_progress) request_.on_progress(result_);

  const bool is_stop = std::ranges::find(request_.stop_tokens, token) != request_.stop_tokens.end();
  if (is_stop || (request_.on_token && !request_.on_token(token))) return FinishReason::kStop;
  if (std::ssize(result_.tokens) == request_.max_tokens) return FinishReason::kLength;
  drafting_.follow(tokens_);
  return std::nullopt;
}

ScoredToken GenerationTask::scored(TokenLogprob chosen, const OutputResult& read,
                                   int32_t top) const {
  return {chosen, {read.top, read.top + std::min(top, vocabulary_)}};
}

void GenerationTask::finish(FinishReason reason) {
  result_.finish_reason = reason;
  is_finished_ = true;
  evict();
  if (request_.handover == Handover::kGives) result_.handed_over = cache_.hand_over();
}

}  // namespace reprise
