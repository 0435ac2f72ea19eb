#pragma once

// A drafter reads the final hidden state of the token before. A sequence keeps those of its last
// tokens in a window plane, as Bf16[width]. Widths are multiples of 8.

#include "kernels/device/kernel.h"
#include "kernels/step/step_table.h"

namespace reprise {

/// Stores each row of x that has a `window_store`.
struct KeepHiddenArgs {
  Step step;
  Rows<const Bf16> x;
  Blocks kept;
};

/// Each row of y is that of the position before: from x, from its block, or zeros at position 0.
struct PreviousHiddenArgs {
  Step step;
  /// Optional if no run has more than one row.
  Rows<const Bf16> x;
  Blocks kept;
  Rows<float> y;

  /// Null at position 0.
  REPRISE_ANYWHERE const Bf16* source_of(int32_t row) const {
    return row_at(*step.rows_before(row, 1), x, kept);
  }
};

/// Each row of y is that of `left` and then that of `right`.
struct JoinArgs {
  RowCount rows;
  Rows<const Bf16> left;
  Rows<const Bf16> right;
  Rows<Bf16> y;
};

REPRISE_KERNEL(KeepHiddenArgs, "keep_hidden");
REPRISE_KERNEL(PreviousHiddenArgs, "previous_hidden");
REPRISE_KERNEL(JoinArgs, "join");

}  // namespace reprise
