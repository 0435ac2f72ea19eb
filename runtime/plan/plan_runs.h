#pragma once

// The work that a bound plan comes to: which tokens to compute, and which numbers to take from
// their rows. It follows the plan's operations as they are stored, in their order. The only rows
// that it leaves out are those that the cache holds and those that nothing needs.

#include <functional>
#include <optional>
#include <span>

#include "runtime/cache/ladder.h"
#include "runtime/plan/bound_plan.h"
#include "runtime/state/geometry.h"
#include "runtime/state/prefix.h"

namespace reprise {

class PrefixCache;

/// One value to take from the row at `position`.
struct RowRead {
  int32_t position;
  /// The token whose log-probability is wanted, or kNoToken for the hidden state.
  TokenId token;
  /// Receives one float, or a hidden state's worth.
  float* into;
};

/// Tokens that make one run, unless the end of a step cuts them.
struct PlannedRun {
  /// An earlier run whose end it resumes from, or kNoNode.
  int32_t parent = kNoNode;
  /// A sequence from the cache to continue instead.
  const Prefix* mounted = nullptr;
  int32_t start = 0;
  /// Empty if the cache had them all. No other run resumes from such a one.
  std::vector<TokenId> tokens;
  /// In the order of their positions.
  std::vector<RowRead> reads;
  /// The checkpoints that are worth leaving in the cache, by position. None is required.
  std::vector<Mark> marks;

  int32_t end() const { return start + static_cast<int32_t>(tokens.size()); }
};

/// One scoring request on its way through the scheduler. Its runs point into it.
class PlanRuns {
 public:
  /// Sees each mounted prefix, the cache's own copy of its path, and the tokens that were wanted.
  using MountObserver =
      std::function<void(const Prefix&, std::vector<TokenId>, std::span<const TokenId>)>;

  /// Refuses a plan that cannot run on this model and context.
  PlanRuns(const BoundPlan& bound, const Geometry& geometry, int32_t context);
  PlanRuns(const PlanRuns&) = delete;
  PlanRuns& operator=(const PlanRuns&) = delete;

  /// As the cache has it: see `cache_scope`.
  const std::string& salt() const { return salt_; }
  /// The tokens before the plan's first fork or scored token.
  std::vector<TokenId> opening() const;
  /// The whole sequence of each head, in the plan's order.
  std::vector<std::vector<TokenId>> heads() const;
  /// The tokens of all its pieces.
  int64_t tokens() const;
  /// The tokens that lie in heads, each counted once.
  int64_t head_tokens() const;

  /// Mounts what `cache`, which may be null, already holds, and plans the rest. Call it once.
  void mount(PrefixCache* cache, const MountObserver& on_mount = {});
  /// Parents come first.
  std::span<const PlannedRun> runs() const { return runs_; }
  /// All tokens from position 0 to the end of a run.
  std::vector<TokenId> sequence_of(int32_t run) const;

  /// Its counts are known after `mount`, and its values once every read has been answered.
  PlanOutcome outcome() const;

 private:
  /// An operation that adds tokens. They are at positions [start, end).
  struct Node {
    int32_t start = 0;
    int32_t end = 0;
    std::vector<RowRead> reads;
    /// Tokens [first_scored, end) are scored into `logprobs`, which is indexed from `start`.
    int32_t first_scored = 0;
    std::vector<float> logprobs;
    /// Tokens [resume, needed_end) must be computed.
    int32_t resume = 0;
    int32_t needed_end = 0;
    int32_t needed_children = 0;
    /// The run that ends with it.
    int32_t run = kNoNode;
    /// How many tokens of its sequence the cache holds, if it could mount any.
    int32_t cached = 0;
    /// What it continues, if not its parent.
    std::optional<Prefix> mounted;

    /// The rows from here on give results, so no mount may pass it.
    int32_t first_read() const { return reads.empty() ? end : reads.front().position; }
  };

  void measure(const Geometry& geometry, int32_t context);
  void place_reads(const Geometry& geometry);
  void find_cached(const PrefixCache& cache);
  void find_needed_rows(PrefixCache* cache, const MountObserver& on_mount);
  void try_mount(int32_t index, PrefixCache& cache, const MountObserver& on_mount);
  PlannedRun& run_for(int32_t index);
  std::vector<Mark> marks_of(int32_t index, const PrefixCache& cache) const;

  /// The plan with its operands resolved. Its nodes are indexed like `nodes_`.
  Plan tree_;
  std::string salt_;
  std::vector<Node> nodes_;
  /// For each result, the position of the first token that it scores.
  std::vector<int32_t> first_scored_;
  /// Has all but the log-probabilities of sequences.
  PlanOutcome outcome_;
  std::vector<PlannedRun> runs_;
  /// For each run, the node that it ends in.
  std::vector<int32_t> last_nodes_;
};

}  // namespace reprise
