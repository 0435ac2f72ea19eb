#pragma once

#include <array>

#include "runtime/engine/prompt_lookup.h"
#include "runtime/executor/speculation.h"

namespace reprise {

struct DraftChoice {
  int32_t count = 0;
  bool uses_drafter = false;
};

/// Chooses one sequence's drafts, for the most tokens in a given time. It goes by counts of
/// accepted drafts, never by a clock, so a request that runs alone always drafts the same.
class Drafting {
 public:
  explicit Drafting(const Speculation& speculation) : speculation_(speculation) {}

  /// Up to `most`, in a step that has `load` rows without any drafts.
  DraftChoice choose(int32_t most, int32_t load, bool may_use_drafter) const;
  /// Call with each token that is generated.
  void follow(std::span<const TokenId> tokens);
  /// Of the model's drafter. The lookup needs no telling: it sees its misses in the tokens.
  void note(int32_t drafts, int32_t accepted);

  const PromptLookup& lookup() const { return lookup_; }

 private:
  /// The chance that a draft is accepted if those before it were, from the recent ones.
  struct Chance {
    void note(bool is_hit, double weight = 0.1) { value += weight * ((is_hit ? 1 : 0) - value); }

    double value;
  };

  /// The best count and its speed against plain decoding. `chance_of` takes a draft's index.
  template <typename ChanceOf>
  std::pair<int32_t, double> best_count(int32_t most, int32_t load, double pass_cost,
                                        const ChanceOf& chance_of) const;

  Speculation speculation_;
  PromptLookup lookup_;
  /// For matches of 1, 2 to 3, 4 to 7, 8 to 15, and more tokens.
  std::array<Chance, 5> by_match_ = {{{0.2}, {0.3}, {0.5}, {0.7}, {0.9}}};
  Chance of_drafter_{0.7};
  /// A drafter that does not pay is tried again after ever longer pauses, in tokens.
  int32_t pause_ = 0;
  int32_t since_drafter_ = 0;
};

}  // namespace reprise
