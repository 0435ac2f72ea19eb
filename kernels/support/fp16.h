#pragma once

#include "kernels/support/bf16.h"

namespace reprise {

/// An IEEE half.
struct Fp16 {
  uint16_t bits;
};

REPRISE_ANYWHERE inline float to_float(Fp16 half) {
  const uint32_t magnitude = half.bits & 0x7FFF;
  // The bias of the exponent grows by 112; infinities and NaN keep an exponent of all ones.
  const uint32_t rebias = magnitude >= 0x7C00 ? 224 : 112;
  const float value = magnitude < 0x0400 ? static_cast<float>(magnitude) * 0x1p-24F
                                         : std::bit_cast<float>((magnitude << 13) + (rebias << 23));
  return std::bit_cast<float>(std::bit_cast<uint32_t>(value) | (half.bits & 0x8000U) << 16);
}

/// Rounds to nearest, ties to even.
REPRISE_ANYWHERE inline Fp16 to_fp16(float value) {
  const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7FFFFFFF;
  uint32_t bits = (magnitude - (112U << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  // The last place of 0.5 is that of a subnormal half, so the addition does the rounding.
  if (magnitude < 113U << 23)
    bits = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7FF;
  if (magnitude >= 143U << 23) bits = magnitude > 0x7F800000 ? 0x7FFF : 0x7C00;
  return {static_cast<uint16_t>(bits | (std::bit_cast<uint32_t>(value) >> 16 & 0x8000))};
}

}  // namespace reprise
