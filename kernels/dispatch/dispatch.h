#pragma once

// Rows go to their experts, and come back. A row has a *slot* for each of its experts, and so a
// copy of it in each of their segments. Its place in a segment changes no bit of its results.

#include "kernels/device/kernel.h"
#include "kernels/linear/segments.h"

namespace reprise {

/// What a dispatch leaves for the products and the combination, in memory that has
/// `row_words(slots)` for each row of its capacity.
struct DispatchTable {
  /// A step has no more segments than slots, so this is enough for any number of rows.
  static constexpr int32_t row_words(int32_t slots) {
    return (sizeof(SegmentTable) + slots * (sizeof(Segment) + sizeof(int32_t))) / sizeof(int32_t);
  }

  DispatchTable() = default;
  DispatchTable(void* memory, int32_t capacity, int32_t row_slots)
      : slots(row_slots), segments(static_cast<SegmentTable*>(memory)) {
    if (memory != nullptr)
      places = reinterpret_cast<int32_t*>(segments->segments() + int64_t{capacity} * slots);
  }

  int32_t slots = 0;
  SegmentTable* segments = nullptr;
  /// By row and slot: which of the sorted rows is its copy.
  int32_t* places = nullptr;
};

/// Copies each row of x once for each of its slots, sorted by expert.
struct DispatchArgs {
  RowCount rows;
  Rows<const Bf16> x;
  /// As wide as the table has slots, at any alignment. See `expert_in`.
  Rows<const float> experts;
  int32_t expert_count = 0;
  /// It has that many times the rows of x.
  Rows<Bf16> sorted;
  DispatchTable table;

  /// Whatever names no expert stands for the nearest one, so that no input leads out of bounds.
  REPRISE_ANYWHERE int32_t expert_in(int32_t row, int32_t slot) const {
    const float named = experts[row][slot];
    const auto last = static_cast<float>(expert_count - 1);
    return static_cast<int32_t>(named > 0 ? (named < last ? named : last) : 0);
  }
};

/// y = Σ share · sorted row, slot by slot, and then + sigmoid(shared_gate) · shared. It adds in
/// fp32, and rounds once.
struct CombineArgs {
  RowCount rows;
  Rows<const Bf16> sorted;
  DispatchTable table;
  /// At any alignment.
  Rows<const float> shares;
  /// Both or neither. The gate is one column, at any alignment.
  Rows<const Bf16> shared;
  Rows<const float> shared_gate;
  Rows<Bf16> y;
};

REPRISE_KERNEL(DispatchArgs, "dispatch");
REPRISE_KERNEL(CombineArgs, "combine");

}  // namespace reprise
