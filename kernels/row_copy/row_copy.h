#pragma once

// Pitched row copies. Widths, pitches and addresses are multiples of 16 bytes.

#include "kernels/step/step_table.h"

namespace reprise {

/// Row i of `to` is the step row of the current slice's output i. `step.bucket` bounds the slice.
struct GatherArgs {
  Step step;
  Rows<const std::byte> from;
  Rows<std::byte> to;
};

/// Runs the step's splices. A page is `planes` planes of kPageRows rows of `row_bytes`.
struct SpliceArgs {
  Step step;
  Blocks pages;
  int32_t planes = 0;
  int32_t row_bytes = 0;
};

void validate(const GatherArgs& args);
void validate(const SpliceArgs& args);

}  // namespace reprise
