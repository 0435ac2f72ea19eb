#pragma once

#include <chrono>
#include <unordered_map>

#include "runtime/engine/cache_client.h"
#include "runtime/engine/drafting.h"
#include "runtime/executor/executor.h"

namespace reprise {

/// One request in progress: what it needs of the next step, and what it makes of the results.
class Sequence {
 public:
  /// Refuses a request that `executor` cannot run.
  Sequence(GenerationRequest request, const Executor& executor, PrefixCache* cache,
           DraftingTogether& together);

  /// Tokens that the model has yet to read: 1 while decoding.
  int32_t unread() const { return static_cast<int32_t>(tokens_.size()) - slot_.length; }
  bool is_decoding() const { return unread() == 1 && !result_.tokens.empty(); }
  /// Entries that its next sample takes from the step's limit of seen tokens.
  int32_t seen_count() const { return static_cast<int32_t>(seen_.size()); }
  bool finished() const { return finished_; }

  /// Whether it has looked for its prefix in the cache, and so can run.
  bool is_mounted() const { return is_mounted_; }
  /// Returns whether copies from RAM are under way for it.
  bool mount();
  /// Where it could resume if it waited for `other` to read on; 0 if that gains nothing.
  int32_t worth_waiting_for(const Sequence& other) const;
  void mark_fork(int32_t position) { cache_.mark_fork(position); }
  int32_t read_so_far() const { return slot_.length; }

  /// Reads the next `rows` tokens. The run points into this sequence. See CacheClient::plan.
  Run next_run(int32_t rows, Thrift thrift, int64_t& room);
  /// What it would verify after its next token, in a step that has `load` rows without drafts.
  DraftChoice choose_drafts(int32_t most, int32_t load, bool may_use_drafter) const;
  /// Reads its last token, and those drafts.
  Run draft_run(DraftChoice drafts, Thrift thrift, int64_t& room);
  /// Whether the queued run draws a token, and the run that reads it needs nothing of the host.
  bool can_run_ahead(int32_t load) const;
  /// Reads the token that read `drawn_by` of the queued step draws.
  Run run_ahead(int32_t drawn_by, int64_t& room);
  /// The step with its latest run was refused.
  void retract(const Run& run);
  /// Takes the results of `run` off the front of `results`.
  void absorb(const Run& run, StepResults& results);

  /// Leaves what it has read to the cache, and frees its memory. Resuming restores the same bits.
  void evict();
  /// Starts again from nothing, without the cache. Returns false if it had none.
  bool leave_cache();
  void abandon(std::string error);
  /// Hands the result of a finished sequence to `on_finish`.
  void deliver();

  /// The request that it waits for, and the position that this must pass.
  std::optional<std::pair<uint64_t, int32_t>> leader;

 private:
  using Clock = std::chrono::steady_clock;

  bool wants_scores() const;
  void record(const Run& run);
  void note_seen(TokenId token, int32_t generated);
  int32_t most_drafts() const;
  Read draw_at(int32_t position) const;
  void absorb_drafts(const Run& run, StepResults& results);
  /// Returns why the answer ends here, if it does.
  std::optional<FinishReason> append(const OutputResult& read);
  /// Drops all that it has read, without the cache seeing it.
  void discard();
  ScoredToken scored(TokenLogprob chosen, const OutputResult& read, int32_t top) const;
  void finish(FinishReason reason);

  GenerationRequest request_;
  int32_t vocabulary_;
  CacheClient cache_;
  /// The prompt, then the answer.
  std::vector<TokenId> tokens_;
  Prefix slot_;
  /// The slot's last rows that were queued ahead, and whose results have not been taken.
  int32_t rows_ahead_ = 0;
  /// Only the tokens that a penalty acts on.
  std::vector<SeenToken> seen_;
  std::unordered_map<TokenId, size_t> seen_index_;
  Drafting drafting_;
  /// The tokens of a run with drafts.
  std::vector<TokenId> verified_;

  Generation result_;
  bool finished_ = false;
  bool is_mounted_ = false;
  std::optional<Clock::time_point> started_;
};

}  // namespace reprise
