#pragma once

#include "runtime/engine/sequence.h"

namespace reprise {

/// What a step has left for drafts once every running sequence has all that it wants.
class DraftBudget {
 public:
  DraftBudget(const StepLimits& limits, std::span<Sequence* const> running);

  /// The drafts that the sequence wants, as far as they fit.
  DraftChoice take(const Sequence& sequence);

 private:
  int32_t load_ = 0;
  int64_t rows_;
  int64_t seen_;
  /// What a pass of the drafter may still take.
  int32_t drafter_runs_;
  int32_t drafter_segments_;
};

}  // namespace reprise
