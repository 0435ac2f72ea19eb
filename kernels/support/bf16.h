#pragma once

#include <bit>
#include <cstdint>

#ifdef __CUDACC__
#define REPRISE_ANYWHERE __host__ __device__
#else
#define REPRISE_ANYWHERE
#endif

namespace reprise {

/// The upper half of an IEEE single.
struct Bf16 {
  uint16_t bits;

  friend bool operator==(Bf16, Bf16) = default;
};

inline float to_float(Bf16 value) { return std::bit_cast<float>(uint32_t{value.bits} << 16); }

/// Rounds to nearest, ties to even.
REPRISE_ANYWHERE inline Bf16 to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return {0x7FFF};
  return {static_cast<uint16_t>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)};
}

}  // namespace reprise
