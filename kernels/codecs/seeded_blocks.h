#pragma once

#include "kernels/codecs/weight_encoding.h"
#include "kernels/support/fp16.h"
#include "kernels/support/random.h"

namespace reprise {

/// Blocks as a file has them, with seeded codes and factors, the same on every device. Their values
/// have a mean of zero, and the spread of a uniform stream.
class SeededBlocks {
 public:
  SeededBlocks(WeightEncoding encoding, UniformStream like);

  REPRISE_ANYWHERE int32_t block_bytes() const { return codec_.block_bytes; }

  REPRISE_ANYWHERE void write(uint64_t index, uint8_t* block) const {
    const uint64_t seed = random_bits(seed_, index);
    for (int32_t first = 0; first < codec_.block_bytes; first += 8) {
      const uint64_t bits = random_bits(seed, first);
      for (int32_t i = 0; i < 8 && first + i < codec_.block_bytes; ++i)
        block[first + i] = static_cast<uint8_t>(bits >> 8 * i);
    }
    const float scale = (seed & 1) != 0 ? scale_ : -scale_;
    write_half(scale, block + codec_.scale_byte);
    if (!codec_.has_minimum) return;
    // A block of 256 subtracts its minimum.
    const float middle = static_cast<float>((1 << codec_.code_bits()) - 1) / 2 * scale;
    write_half(codec_.factor_bits != 0 ? middle : -middle, block + codec_.scale_byte + 2);
  }

 private:
  REPRISE_ANYWHERE static void write_half(float value, uint8_t* to) {
    const uint16_t bits = to_fp16(value).bits;
    to[0] = static_cast<uint8_t>(bits);
    to[1] = static_cast<uint8_t>(bits >> 8);
  }

  Codec codec_;
  uint64_t seed_;
  float scale_ = 1;
};

}  // namespace reprise
