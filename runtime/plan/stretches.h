#pragma once

// The work that bound plans come to: which tokens to read, and which numbers to take from them.

#include <deque>
#include <map>
#include <span>

#include "runtime/executor/prefix.h"
#include "runtime/plan/plan.h"

namespace reprise {

/// Where a plan's heads stay between replays, by their tokens.
using Heads = std::map<std::vector<TokenId>, Prefix>;

/// One thing to take from the row at `position`.
struct Ask {
  int32_t position;
  /// The token whose log-probability is wanted, or kNoToken for the hidden state.
  TokenId token;
  /// It receives one float, or a hidden state's worth.
  float* into;
};

/// Tokens that are read in one go unless a step's end cuts them.
struct Stretch {
  /// An earlier stretch, or kNoNode.
  int32_t parent = kNoNode;
  /// A stored sequence to continue instead.
  const Prefix* mounted = nullptr;
  int32_t start = 0;
  std::vector<TokenId> tokens;
  /// By position.
  std::vector<Ask> asks;
  /// Its tokens are a head, to be kept.
  bool is_head = false;

  int32_t end() const { return start + static_cast<int32_t>(tokens.size()); }
};

struct ResultValues {
  /// The tokens or labels that were scored; none for a hidden state.
  std::vector<TokenId> tokens;
  std::vector<float> values;
};

struct PlanOutcome {
  /// Indexed like the plan's results.
  std::vector<ResultValues> results;
  /// The sum of the results' sequences' lengths: what reading each alone would cover.
  int64_t prompt_tokens = 0;
  int64_t computed_tokens = 0;
  /// Taken from heads.
  int64_t cached_tokens = 0;
};

/// A batch of plans on its way through the executor.
class Stretches {
 public:
  /// `heads` is looked at, and must not change while this lives.
  Stretches(const Geometry& geometry, int32_t context, const Heads& heads)
      : geometry_(geometry), context_(context), heads_(heads) {}

  /// Adds a merged plan of tokens, or refuses it and changes nothing.
  void add(const Plan& plan);

  /// Parents come first.
  std::span<const Stretch> all() const { return stretches_; }
  /// Once every ask has been answered.
  PlanOutcome outcome(size_t plan) const;

 private:
  struct Node {
    int32_t start = 0;
    int32_t end = 0;
    std::vector<Ask> asks;
    /// Of its own tokens, if any result wants them.
    std::vector<float> logprobs;
    /// Tokens [resume, needed_end) must be read.
    int32_t resume = 0;
    int32_t needed_end = 0;
    int32_t needed_children = 0;
    /// The stretch that ends with it.
    int32_t stretch = kNoNode;
  };
  struct Added {
    Plan plan;
    std::vector<Node> nodes;
    /// Has all but the log-probabilities of sequences.
    PlanOutcome outcome;
  };

  void measure(Added& added) const;
  void place_asks(Added& added) const;
  static void find_needs(Added& added);
  void cut(Added& added);
  void mount(Added& added, int32_t node, Stretch& stretch);

  Geometry geometry_;
  int32_t context_;
  const Heads& heads_;
  /// The stretches of the heads that this batch is the first to need.
  std::map<std::vector<TokenId>, int32_t> new_heads_;
  std::deque<Added> plans_;
  std::vector<Stretch> stretches_;
};

}  // namespace reprise
