#pragma once

#include "kernels/adapt/adapter_layout.h"
#include "kernels/device/kernel.h"
#include "kernels/step/step_table.h"

namespace reprise {

/// y ← y + B (A x), in place, for the rows of the step's adapter tiles. Others are not touched. A x
/// is rounded to bf16, and the order of each sum depends on the widths alone.
struct AdaptArgs {
  Step step;
  int32_t site = 0;
  /// Its width is a multiple of 8.
  Rows<const Bf16> x;
  /// Exactly one of the two, of any width.
  Rows<Bf16> y;
  Rows<float> y_fp32;
  std::byte* workspace = nullptr;

  REPRISE_ANYWHERE int32_t outputs() const { return y ? y.width : y_fp32.width; }
};

REPRISE_KERNEL(AdaptArgs, "adapt");

}  // namespace reprise
