#pragma once

#include <cstdint>

#include "kernels/support/bf16.h"

namespace reprise {

/// The SplitMix64 finaliser: a bijection in which every input bit moves every output bit.
REPRISE_ANYWHERE constexpr uint64_t scramble(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

/// Number `index` of the stream `seed`. There is no state, so no order of calls matters.
REPRISE_ANYWHERE constexpr uint64_t random_bits(uint64_t seed, uint64_t index) {
  return scramble(scramble(seed) + (index + 1) * 0x9E3779B97F4A7C15);
}

/// In (0, 1), never at either end.
REPRISE_ANYWHERE constexpr float random_unit(uint64_t seed, uint64_t index) {
  return (static_cast<float>(random_bits(seed, index) >> 41) + 0.5F) * 0x1p-23F;
}

/// Seeded values, uniform in (low, high), the same on every device.
struct UniformStream {
  uint64_t seed;
  float low;
  float high;

  REPRISE_ANYWHERE constexpr float at(uint64_t index) const {
    return low + (high - low) * random_unit(seed, index);
  }
};

}  // namespace reprise
