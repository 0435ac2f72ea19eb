#pragma once

// Several residual streams side by side in a row, each as wide as the model. A block reads a mix of
// them, and each gains the block's output times a gate of its own.

#include "kernels/device/kernel.h"
#include "kernels/support/rows.h"

namespace reprise {

inline constexpr int32_t kMaxStreams = 8;
inline constexpr int32_t kMaxStreamWidth = 8192;

/// Rows in one of the two types.
template <typename Narrow, typename Wide>
struct EitherRows {
  Rows<Narrow> bf16;
  Rows<Wide> fp32;

  REPRISE_ANYWHERE int32_t width() const { return bf16 ? bf16.width : fp32.width; }
  REPRISE_ANYWHERE explicit operator bool() const { return bf16 || fp32; }
};

/// sum = x + addend · 2 sigmoid(gate / streams), and y is the norm of NormArgs of each stream of
/// that, before any rounding.
struct StreamNormArgs {
  RowCount rows;
  int32_t streams = 0;
  /// All streams, or one that stands for each.
  EitherRows<const Bf16, const float> x;
  /// Optional. One stream wide.
  Rows<const Bf16> addend;
  /// One for each stream, at any alignment. Without them the addend's factor is 1.
  Rows<const float> gates;
  /// As wide as y.
  const float* weight = nullptr;
  float weight_offset = 0;
  float epsilon = 0;
  Rows<Bf16> y;
  /// Optional. It may be x, if that has all streams.
  EitherRows<Bf16, float> sum;

  REPRISE_ANYWHERE int32_t stream_width() const { return y.width / streams; }
};

/// y = silu(x · factor)
struct ScaledSiluArgs {
  RowCount rows;
  float factor = 1;
  Rows<const float> x;
  Rows<Bf16> y;
};

/// y is the mean over the streams of x · sigmoid(logits), added in their order.
struct MixStreamsArgs {
  RowCount rows;
  Rows<const Bf16> x;
  Rows<const Bf16> logits;
  Rows<Bf16> y;

  REPRISE_ANYWHERE int32_t streams() const { return x.width / y.width; }
};

REPRISE_KERNEL(StreamNormArgs, "stream_norm");
REPRISE_KERNEL(ScaledSiluArgs, "scaled_silu");
REPRISE_KERNEL(MixStreamsArgs, "mix_streams");

}  // namespace reprise
