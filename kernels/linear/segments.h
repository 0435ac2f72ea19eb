#pragma once

// A grouped product has one matrix for each group, such as an expert. Its rows are sorted by group,
// and the rows of one group are a *segment*.

#include "kernels/support/rows.h"

namespace reprise {

/// The rows [first, end), of which there is at least one.
struct alignas(16) Segment {
  int32_t group;
  int32_t first;
  int32_t end;
};

/// In device memory. The segments follow it, in any order. Rows that are in none are left alone.
struct alignas(16) SegmentTable {
  int32_t rows;
  int32_t count;

  REPRISE_ANYWHERE Segment* segments() { return reinterpret_cast<Segment*>(this + 1); }
  REPRISE_ANYWHERE const Segment* segments() const {
    return reinterpret_cast<const Segment*>(this + 1);
  }
};

inline constexpr int64_t kGroupAlignment = 256;
inline constexpr int64_t kGroupReach = kGroupAlignment << 31;

/// Where the matrices of a weight's groups lie. Both tables are in device memory. Each address is
/// past the product's own `weight` by a multiple of kGroupAlignment that is below kGroupReach.
struct GroupAddresses {
  int32_t count = 0;
  void* const* data = nullptr;
  /// As Matrix::up_data.
  void* const* up_data = nullptr;
};

}  // namespace reprise
