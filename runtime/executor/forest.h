#pragma once

#include <span>
#include <vector>

#include "runtime/executor/run.h"

namespace reprise {

/// A run with its place in the step and in its sequence.
struct PlacedRun {
  const Run* run;
  /// The in-step parent, or null.
  const PlacedRun* parent;
  /// What the top of its tree continues; the empty prefix for a new sequence.
  const Prefix* root;
  int32_t index;
  int32_t first_row;
  /// Its tokens are at positions [start, end).
  int32_t start;
  int32_t end;
  /// It replaces the slot that it continues, and no other run of the step reads that slot.
  bool consumes_parent;

  /// The step row of a position in this run or an in-step ancestor; -1 if the root has it.
  int32_t step_row(int32_t position) const {
    const PlacedRun* owner = this;
    while (owner != nullptr && position < owner->start) owner = owner->parent;
    return owner == nullptr ? -1 : owner->first_row + position - owner->start;
  }
};

/// Checks the runs and lays them out one after another. The result points into itself.
std::vector<PlacedRun> place(std::span<const Run> runs, int32_t context);

}  // namespace reprise
