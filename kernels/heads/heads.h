#pragma once

// The steps of rope_append one by one, for where they were not fused. They give its bits if keys
// are stored in bf16. It encodes other formats without rounding to bf16 first, which these cannot.

#include "kernels/device/kernel.h"
#include "kernels/step/step_table.h"

namespace reprise {

/// Rows of whole heads, each of which is mapped by itself.
struct Heads {
  /// A multiple of 8, up to kMaxHeadSize.
  int32_t size = 0;
  Rows<const Bf16> x;
  Rows<Bf16> y;
};

/// The norm of NormArgs, for each head. The weight is as long as a head.
struct HeadNormArgs {
  RowCount rows;
  Heads heads;
  const float* weight = nullptr;
  float weight_offset = 0;
  float epsilon = 0;
};

/// Dimension i < pairs turns with i + pairs by the fp32 angle (position + shift) ·
/// frequencies[i].
struct RopeArgs {
  Step step;
  Heads heads;
  const float* frequencies = nullptr;
  /// From 1 to half of a head.
  int32_t pairs = 0;
  /// Multiplies each sine and cosine.
  float rotation_scale = 1;
};

/// The orthonormal Walsh-Hadamard transform of each head, whose size is a power of two.
struct HadamardArgs {
  RowCount rows;
  Heads heads;
};

REPRISE_KERNEL(HeadNormArgs, "head_norm");
REPRISE_KERNEL(RopeArgs, "rope");
REPRISE_KERNEL(HadamardArgs, "hadamard");

}  // namespace reprise
