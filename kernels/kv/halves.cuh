#pragma once

// What a GPU's products take of a coded plane: pairs of fp16.

#include <cuda_fp16.h>

#include "kernels/device/cuda/tile.cuh"
#include "kernels/kv/coded_plane.h"

namespace reprise::cuda {

__device__ inline uint32_t halves_of_bf16(uint32_t pair) {
  const float2 values = unpack(pair);
  return pack<Fp16>(values.x, values.y);
}

/// The pair whose codes start at bit `shift` of a word of an octet.
template <typename Codec>
__device__ uint32_t halves_at(uint32_t word, int32_t shift, const __half2& scale) {
  if constexpr (std::is_same_v<Codec, kv::Fp16Codec>) {
    return word;
  } else if constexpr (std::is_same_v<Codec, kv::Bf16Codec>) {
    return halves_of_bf16(word);
  } else {
    // Under the bits of 1024, a code is an fp16 of 1024 + code.
    constexpr uint32_t kFrame = 0x64006400;
    uint32_t framed = 0;
    if constexpr (Codec::kBits == 8) {
      framed = __byte_perm(word, kFrame, shift == 0 ? 0x5150 : 0x5352);
    } else {
      // In PTX, or the mask and the frame would take an instruction each.
      asm("lop3.b32 %0, %1, 0x000F000F, %2, 0xEA;"
          : "=r"(framed)
          : "r"(word >> shift), "r"(kFrame));
    }
    const __half2 steps =
        __hsub2_rn(std::bit_cast<__half2_raw>(framed), __float2half2_rn(1024 + Codec::kZero));
    return std::bit_cast<uint32_t>(static_cast<__half2_raw>(__hmul2_rn(steps, scale)));
  }
}

/// Values in 16 bytes of codes.
template <typename Codec>
inline constexpr int32_t kStripValues = 8 * kVectorBytes / Codec::kBits;

/// The values of one of the octets in 16 bytes of codes.
template <typename Codec>
__device__ uint4 halves_of(uint4 codes, int32_t octet, __half2 scale) {
  const uint32_t words[] = {codes.x, codes.y, codes.z, codes.w};
  const auto pair = [&](int32_t index) {
    const int32_t bit = octet * kv::kOctet * Codec::kBits + kv::Octet<Codec>::bit_of(2 * index);
    return halves_at<Codec>(words[bit / 32], bit % 32, scale);
  };
  return {pair(0), pair(1), pair(2), pair(3)};
}

/// Twice. Where the row is not present it is zero, and so is every value that it scales.
template <typename Codec>
__device__ __half2 scale_at(const kv::CodedPlane& plane, int32_t row, int32_t column,
                            bool is_present) {
  uint16_t bits = 0;
  if constexpr (Codec::kGroup != 0) {
    const uint16_t stored = plane.scale<Codec>(row, column).bits;
    bits = is_present ? stored : 0;
  }
  return __half2half2(__ushort_as_half(bits));
}

}  // namespace reprise::cuda
