#pragma once

// Rows of packed values as a file has them, on the host. Counts are whole blocks.

#include <cstddef>
#include <span>

#include "kernels/codecs/weight_encoding.h"

namespace reprise {

/// The values before their rounding to bf16.
void decode_blocks(WeightEncoding encoding, const std::byte* blocks, std::span<float> values);

/// Whether `encode_blocks` can write it.
constexpr bool can_quantise_to(WeightEncoding encoding) {
  return encoding == WeightEncoding::kBf16 || encoding == WeightEncoding::kQ8_0 ||
         encoding == WeightEncoding::kQ4_0;
}

/// Each value goes to the nearest code, under a scale that its block's largest magnitude sets.
void encode_blocks(WeightEncoding encoding, std::span<const float> values, std::byte* blocks);

}  // namespace reprise
