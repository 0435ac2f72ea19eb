#pragma once

#include <deque>

#include "runtime/cache/prefix_cache.h"
#include "runtime/executor/run.h"
#include "runtime/scheduler/checkpoint_budget.h"
#include "runtime/scheduler/generation.h"

namespace reprise {

/// One generation's dealings with the cache: what it mounts, which checkpoints its steps store, and
/// what it leaves behind. Without a cache it does nothing.
class CacheClient {
 public:
  CacheClient(PrefixCache* cache, const GenerationRequest& request);

  /// `scores` is set if the prompt's log-probabilities are still wanted.
  Mount mount(std::span<const TokenId> tokens, std::optional<int32_t> scores, bool wants_tokens);
  /// Another request will resume from `position`.
  void mark_fork(int32_t position) { mark({position, Reason::kFork}); }

  /// Adds checkpoints to the run that computes [start, end) of `length` known tokens.
  void plan(Run& run, int32_t start, int32_t end, int32_t length, CheckpointBudget& budget);
  /// Stores what the oldest planned run kept, and `slot` too if it is given.
  void deposit(std::span<const TokenId> tokens, std::span<const ScoredToken> scores,
               const Prefix* slot);
  /// Of the oldest planned run, forgets the checkpoints that hold rejected drafts.
  void forget_past(int32_t length);
  /// Forgets the run that was planned last.
  void retract() { planned_.pop_back(); }
  /// Forgets all planned runs.
  void discard() { planned_.clear(); }
  void turn_off() {
    discard();
    cache_ = nullptr;
  }

  /// See PrefixCache::hand_over.
  std::shared_future<void> hand_over() {
    return is_on() ? cache_->hand_over() : std::shared_future<void>();
  }

  bool is_on() const { return cache_ != nullptr; }
  /// Whether the cache takes pages alone, without checkpoints.
  bool takes_bare_pages() const { return is_on() && !cache_->needs_checkpoints(); }
  const std::string& salt() const { return salt_; }

 private:
  /// Asks for a checkpoint that is to be saved, and for the one that the shared tier takes for it.
  void mark(Mark wanted);

  PrefixCache* cache_;
  std::string salt_;
  int32_t prompt_tokens_;
  int32_t latest_boundary_ = 0;
  std::vector<Mark> marks_;
  std::vector<int32_t> lasting_;
  /// What each run keeps, from its planning to its deposit.
  std::deque<std::vector<Kept>> planned_;
};

}  // namespace reprise
