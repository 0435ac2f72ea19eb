#pragma once

#include "kernels/device/kernel.h"
#include "kernels/support/rows.h"

namespace reprise {

inline constexpr int32_t kMaxLayerNormWidth = 2048;

/// With d = x − mean(x), y = d / sqrt(mean(d²) + epsilon) · weight + bias, in fp32. The width is a
/// multiple of 8.
struct LayerNormArgs {
  RowCount rows;
  Rows<const float> x;
  const float* weight = nullptr;
  const float* bias = nullptr;
  float epsilon = 0;
  Rows<Bf16> y;
};

REPRISE_KERNEL(LayerNormArgs, "layer_norm");

}  // namespace reprise
