#pragma once

#include "kernels/device/kernel.h"
#include "kernels/step/step_table.h"

namespace reprise {

/// Moves one layer's part of the step's streamed pages between host memory and their places on the
/// device, which is where the rest of the table names them. A layer has kFetch and kAwait, or one
/// of the two that bring only some, and then kStore.
struct StreamPagesArgs {
  enum class Phase : uint8_t {
    /// Starts to bring them, beside the operations that follow.
    kFetch,
    kAwait,
    /// Brings the whole ones, for a plane of which FetchPickedArgs brings the rest, or nothing
    /// reads it.
    kFetchWhole,
    /// Brings those and the newly placed ones, for a plane whose parts stay at their places.
    kFetchChanged,
    /// Returns those that the step has written to.
    kStore,
  };

  Step step;
  Phase phase = Phase::kFetch;
  PlanePages pages;
  /// The layer's part of a page in host memory.
  size_t offset = 0;
  int32_t bytes = 0;

  /// How many of the first pages it moves. Of those it fetches only the ones that are read.
  REPRISE_ANYWHERE int32_t count() const {
    switch (phase) {
      case Phase::kFetch:
        return step.table->streamed.count;
      case Phase::kFetchWhole:
        return step.table->whole_count;
      case Phase::kFetchChanged:
        return step.table->changed_count;
      case Phase::kStore:
        return step.table->written_count;
      case Phase::kAwait:
        break;
    }
    return 0;
  }
};

REPRISE_KERNEL(StreamPagesArgs, "stream_pages");

}  // namespace reprise
