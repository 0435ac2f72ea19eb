#pragma once

#include <cstdint>

#include "kernels/support/bf16.h"

namespace reprise {

inline constexpr int32_t kColours = 3;
/// A square of this many patches a side becomes one token.
inline constexpr int32_t kMergedSide = 2;
inline constexpr int32_t kMergedPatches = kMergedSide * kMergedSide;

/// An image's patches. They are numbered token by token, and then row by row within a token.
struct PatchGrid {
  /// Both are multiples of kMergedSide.
  int32_t rows = 0;
  int32_t columns = 0;

  REPRISE_ANYWHERE int32_t row_of(int32_t patch) const {
    return patch / (kMergedSide * columns) * kMergedSide + patch % kMergedPatches / kMergedSide;
  }
  REPRISE_ANYWHERE int32_t column_of(int32_t patch) const {
    return patch % (kMergedSide * columns) / kMergedPatches * kMergedSide + patch % kMergedSide;
  }
};

}  // namespace reprise
