#pragma once

// The arithmetic of a product with int8 activations, which has the same bits on every device.
//
// A row of x is cut into blocks as wide as the weights' groups: 16 or 32 columns. Its values become
// scale · code + centre, with codes from −127 to 127. The centre is what lets a block with one
// outlier use all codes. A group of weights is times · code + plus, with codes from 0 to 255. Block
// by block, in ascending order, an output takes one product and three fused multiply-adds:
//
//   t ← scale · Σ (weight code · x code)
//   t ← t + centre · Σ weight code
//   y ← y + t · times
//   y ← y + (Σ x) · plus
//
// The sums of codes are exact, so their order is free. Everything else here rounds as IEEE says.

#include "kernels/codecs/packed_form.h"

namespace reprise::int8 {

/// Added to a float of less than 2^22, it rounds that to an integer and leaves it in the low bits.
inline constexpr float kRounder = 0x1.8p23F;

/// Maps the bits of a bf16 to an integer of the same order, with NaNs at the ends, and back again.
REPRISE_INLINE inline int16_t in_order(uint16_t bits) {
  return static_cast<int16_t>(bits ^ (static_cast<int16_t>(bits) >> 15 & 0x7FFF));
}

/// How the values of one block become codes.
class BlockScale {
 public:
  /// Of the block's values `in_order`. One that is not within ±2^100 makes the scale NaN.
  REPRISE_INLINE BlockScale(int16_t least, int16_t greatest) {
    const float low = value_of(least);
    const float high = value_of(greatest);
    const bool is_finite = low >= -0x1p100F && high <= 0x1p100F;
    const bool has_range = high - low >= 0x1p-100F;
    // With two bits to spare, its product with kRounder is exact.
    const uint32_t bits = __builtin_bit_cast(uint32_t, (high - low) * (1 / kSteps)) & ~3U;
    scale_ = __builtin_bit_cast(float, !is_finite ? 0x7FC00000U : has_range ? bits : 0U);
    inverse_ = has_range ? kSteps / (high - low) : 0;
    centre_ = (low + high) / 2;
  }

  REPRISE_INLINE float scale() const { return scale_; }
  REPRISE_INLINE float centre() const { return centre_; }

  REPRISE_INLINE int8_t code(float value) const {
    const float framed = (value - centre_) * inverse_ + kRounder;
    return static_cast<int8_t>(__builtin_bit_cast(uint32_t, framed));
  }

  /// Of the values that a block's codes stand for.
  REPRISE_INLINE float sum(float sum_of_codes, float columns) const {
    return scale_ * sum_of_codes + centre_ * columns;
  }

 private:
  /// The two ends still round to ±127.
  static constexpr float kSteps = 254.5F;

  REPRISE_INLINE static float value_of(int16_t ordered) {
    return __builtin_bit_cast(float, static_cast<uint32_t>(in_order(ordered)) << 16);
  }

  float scale_;
  float inverse_;
  float centre_;
};

/// silu(gate) · up, of values that were rounded to bf16. A device's own exponential would differ.
REPRISE_INLINE inline float gated_output(float gate, float up) {
  const float exponent = gate > 80 ? -80 : gate < -88 ? 88 : -gate;
  const float shifted = exponent * 1.44269504F + kRounder;
  const float rest = exponent - (shifted - kRounder) * 0.693147181F;
  const float series =
      1 + rest * (1 + rest * (0.5F + rest * (1.0F / 6 + rest * (1.0F / 24 + rest * (1.0F / 120)))));
  const auto power = __builtin_bit_cast(float, (__builtin_bit_cast(uint32_t, shifted) + 127) << 23);
  return gate / (1 + series * power) * up;
}

}  // namespace reprise::int8
