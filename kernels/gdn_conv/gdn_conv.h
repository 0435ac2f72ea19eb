#pragma once

#include "kernels/gdn_scan/gdn_shape.h"

namespace reprise {

inline constexpr float kGdnNormEpsilon = 1e-6F;
/// 1 / sqrt(kGdnHead)
inline constexpr float kGdnQueryScale = 0.08838834764831845F;

/// The causal depthwise conv, then SiLU. Each q and k head is divided by sqrt(Σ² + 1e-6), and q
/// by sqrt(128) too. All of it is fp32, rounded once.
///
/// A row's three predecessors are its `history`; a row with a `conv_store` copies its x there.
struct GdnConvArgs {
  Step step;
  GdnShape shape;
  Rows<const Bf16> x;
  /// float[conv_width][kConvTaps], the oldest tap first.
  const float* weight = nullptr;
  Blocks conv_rows;
  Rows<Bf16> y;
};

void validate(const GdnConvArgs& args);

}  // namespace reprise
