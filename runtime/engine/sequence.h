#pragma once

#include <chrono>
#include <unordered_map>

#include "runtime/engine/generation.h"
#include "runtime/executor/executor.h"

namespace reprise {

/// One request in progress: what it needs of the next step, and what it makes of the results.
class Sequence {
 public:
  /// Refuses a request that `executor` cannot run.
  Sequence(GenerationRequest request, const Executor& executor);

  /// Tokens that the model has yet to read: 1 while decoding.
  int32_t unread() const { return static_cast<int32_t>(tokens_.size()) - slot_.length; }
  /// Entries that its next sample takes from the step's limit of seen tokens.
  int32_t seen_count() const { return static_cast<int32_t>(seen_.size()); }
  bool finished() const { return finished_; }

  /// Reads the next `rows` tokens. The run points into this sequence.
  Run next_run(int32_t rows);
  /// Takes the results of `run` off the front of `results`.
  void absorb(const Run& run, StepResults& results);

  /// Frees its memory. Reading the tokens again restores the same bits.
  void evict() { slot_ = {}; }
  void abandon(std::string error);
  /// Hands the result of a finished sequence to `on_finish`.
  void deliver();

 private:
  using Clock = std::chrono::steady_clock;

  void note_seen(TokenId token, int32_t generated);
  void append(const OutputResult& read);
  ScoredToken scored(TokenLogprob chosen, const OutputResult& read, int32_t top) const;
  void finish(FinishReason reason);

  GenerationRequest request_;
  int32_t vocabulary_;
  /// The prompt, then the answer.
  std::vector<TokenId> tokens_;
  Prefix slot_;
  /// Only the tokens that a penalty acts on.
  std::vector<SeenToken> seen_;
  std::unordered_map<TokenId, size_t> seen_index_;

  Generation result_;
  bool finished_ = false;
  std::optional<Clock::time_point> started_;
};

}  // namespace reprise
