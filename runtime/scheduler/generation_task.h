#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "runtime/scheduler/cache_client.h"
#include "runtime/scheduler/drafting.h"
#include "runtime/scheduler/mask_maker.h"
#include "runtime/scheduler/seen_tokens.h"
#include "runtime/scheduler/task.h"

namespace reprise {

/// A generation in progress: what it needs of the next step, and what it makes of the results.
class GenerationTask final : public Task {
 public:
  /// Refuses a request that `runner` cannot run.
  GenerationTask(RequestId id, GenerationRequest request, const StepRunner& runner,
                 PrefixCache* cache, DraftingTogether& together, MaskWorkers& workers);

  bool is_generation() const override { return true; }
  bool is_mounted() const override { return is_mounted_; }
  bool is_finished() const override { return is_finished_; }

  std::optional<WantedPrefix> wanted_prefix() override;
  void list_prefills(std::vector<Prefill>& prefills) override;
  void mark_fork(int32_t /*prefill*/, int32_t position) override { cache_.mark_fork(position); }
  uint64_t mount() override;

  Demand demand() const override;
  /// Its queued run must draw a token, and the run that follows have no drafts.
  bool can_run_ahead(int32_t load) const override;
  void add_runs(Batch& batch, StepBudget& budget) override;
  void confirm() override {}
  void retract() override;
  void absorb(std::span<const Run> runs, StepResults results) override;

  void request_masks(std::span<const TokenId> drafts) override;
  bool has_masks() const override { return masks_->is_ready(); }
  std::vector<TokenMask> take_masks() override;

  void evict() override;
  /// Mounted blocks lie scattered over more slabs than a cold prefill fills, and that always fits.
  /// So it starts again without the cache.
  bool fall_back() override;
  void abandon(const Error& error) override;
  void deliver() override;
  std::span<const TokenId> sequence() const override { return tokens_; }

  bool is_decoding() const { return uncomputed() == 1 && !result_.tokens.empty(); }
  /// The tokens that have had their row, in a queued step too.
  int32_t computed() const { return slot_.length; }
  /// Entries that its next sample takes from the step's limit of seen tokens.
  int32_t seen_count() const { return static_cast<int32_t>(seen_.list().size()); }
  /// What it would verify after its next token, in a step that has `load` rows without drafts.
  DraftChoice choose_drafts(int32_t most, int32_t load, bool may_use_drafter) const;

 private:
  using Clock = std::chrono::steady_clock;

  /// How a constrained answer stands with its masks.
  enum class Turn : uint8_t {
    kDraws,
    /// Its mask was too late for the queued step.
    kMisses,
    /// It has stepped back over that step's row, and waits for the mask.
    kWaits,
  };

  /// 1 while it decodes, and 0 while the step that draws its next token is queued.
  int32_t uncomputed() const { return static_cast<int32_t>(tokens_.size()) - slot_.length; }
  /// With how many of the likeliest tokens the prompt is scored, if it is.
  std::optional<int32_t> score_width() const;
  /// The same, while some of those scores are missing.
  std::optional<int32_t> wanted_scores() const;
  int32_t most_drafts() const;
  /// Whether the queued step draws all that it may still write.
  bool awaits_last_token() const { return uncomputed() == 0 && most_drafts() <= 0; }

  int32_t rows_that_fit(StepBudget& budget) const;
  /// Computes the next `rows` known tokens.
  Run next_run(int32_t rows, CheckpointBudget& checkpoints);
  /// Computes its last token, and those drafts.
  Run draft_run(DraftChoice drafts, CheckpointBudget& checkpoints);
  /// Computes the token that the queued step draws, or the row of a draw that it has missed. It
  /// can step back over either.
  Run run_ahead(CheckpointBudget& checkpoints);
  Read draw_at(int32_t position) const;

  void absorb_plain(const Run& run, StepResults results);
  void absorb_drafts(const Run& run, const StepResults& results);
  /// Forgets the rows that no token of the answer has come from.
  void roll_back();
  /// Both add a token to the answer, and return why the answer ends there, if it does.
  std::optional<FinishReason> append_drawn(const OutputResult& read);
  std::optional<FinishReason> append(ScoredToken scored_token);
  void append_forced();
  ScoredToken scored(TokenLogprob chosen, const OutputResult& read, int32_t top) const;
  /// Drops all that it has computed, without the cache seeing it.
  void discard();
  void finish(FinishReason reason);

  GenerationRequest request_;
  const StepRunner& runner_;
  int32_t vocabulary_;
  CacheClient cache_;
  /// The prompt, with the keys of its images, then the answer.
  std::vector<TokenId> tokens_;
  Prefix slot_;
  /// The tokens that were mounted, or whose step's results have been taken.
  int32_t done_ = 0;
  /// Where the latest drawn token is, or the first will be. A run that starts before is a prefill.
  int32_t last_drawn_ = 0;
  /// The slot's last rows that were queued ahead, and whose results have not been taken.
  int32_t rows_ahead_ = 0;
  /// The index of its last read among those of the latest step that it is in.
  int32_t last_read_ = -1;
  /// Whether the run that it added last counts among `rows_ahead_`.
  bool has_added_ahead_ = false;
  SeenTokens seen_;
  /// Set if it has a constraint.
  std::optional<MaskMaker> masks_;
  Turn turn_ = Turn::kDraws;
  /// How many of the draws of its oldest queued run had their masks.
  int32_t valid_draws_ = INT32_MAX;
  Drafting drafting_;
  /// The tokens of a run with drafts.
  std::vector<TokenId> verified_;

  Generation result_;
  bool is_finished_ = false;
  bool is_mounted_ = false;
  std::optional<Clock::time_point> started_;
  ExpertCounts experts_at_start_;
};

}  // namespace reprise
