#pragma once

// A coded plane becomes a tile of fp16 in place. Each thread copies the codes of some runs of 32
// values to where those values will stand, and later expands them. No other thread touches them, so
// this takes neither more shared memory nor a barrier.

#include <cuda_fp16.h>

#include "kernels/device/cuda/tile.cuh"
#include "kernels/kv/coded_plane.h"

namespace reprise::cuda {

inline constexpr int32_t kDecodeThreads = 2 * kPageRows;
inline constexpr int32_t kRunValues = 32;

__device__ inline uint32_t halves_of_bf16(uint32_t pair) {
  const float2 values = unpack(pair);
  return pack<Fp16>(values.x, values.y);
}

/// Each half of `pair` is a code. Under the bits of 1024 it is an fp16 of 1024 + code.
template <typename Codec>
__device__ uint32_t scaled_codes(uint32_t pair, const __half2& scale) {
  const __half2 steps = __hsub2_rn(std::bit_cast<__half2_raw>(pair | 0x64006400),
                                   __float2half2_rn(1024 + Codec::kZero));
  return std::bit_cast<uint32_t>(static_cast<__half2_raw>(__hmul2_rn(steps, scale)));
}

/// Values 2i and 2i + 1 of an octet.
__device__ inline uint32_t pair_of(const kv::Octet<kv::Bf16Codec>& octet, int32_t i,
                                   const __half2&) {
  return halves_of_bf16(octet.words[i]);
}
__device__ inline uint32_t pair_of(const kv::Octet<kv::Int8Codec>& octet, int32_t i,
                                   const __half2& scale) {
  return scaled_codes<kv::Int8Codec>(
      __byte_perm(octet.words[i / 2], 0, i % 2 == 0 ? 0x4140 : 0x4342), scale);
}
__device__ inline uint32_t pair_of(const kv::Octet<kv::Q4Codec>& octet, int32_t i,
                                   const __half2& scale) {
  return scaled_codes<kv::Q4Codec>(octet.words[0] >> 4 * i & 0x000F000F, scale);
}

/// Calls `visit(row, column)` for each of this thread's runs.
template <int32_t kHead, typename Visit>
__device__ void for_each_run(const Visit& visit) {
  const int32_t thread = threadIdx.x % kDecodeThreads;
#pragma unroll
  for (int32_t first = 0; first < kHead; first += 2 * kRunValues)
    visit(thread % kPageRows, first + thread / kPageRows * kRunValues);
}

/// Starts to copy. Rows from `present` on become zeros.
template <template <int32_t, int32_t> typename Page, int32_t kHead>
__device__ void load_codes(Page<kPageRows, kHead>& tile, const kv::CodedPlane& plane,
                           int32_t present) {
  kv::with_codec(plane.encoding, [&]<typename Codec>(Codec) {
    for_each_run<kHead>([&](int32_t row, int32_t column) {
      constexpr int32_t kStripValues = 128 / Codec::kBits;
#pragma unroll
      for (int32_t i = 0; i < kRunValues / kStripValues; ++i)
        copy_async(tile.at(row, column + i * kVector),
                   &plane.octet<Codec>(row, column + i * kStripValues), row < present);
      // The smallest copy takes the scales of two rows.
      if constexpr (Codec::kGroup != 0)
        copy_word_async(tile.at(row, column + 3 * kVector), &plane.scale<Codec>(row & ~1, column),
                        row < present);
    });
  });
}

/// Once this thread's copies have landed.
template <template <int32_t, int32_t> typename Page, int32_t kHead>
__device__ void expand_codes(Page<kPageRows, kHead>& tile, KvEncoding encoding) {
  kv::with_codec(encoding, [&]<typename Codec>(Codec) {
    if constexpr (!std::is_same_v<Codec, kv::Fp16Codec>) {
      for_each_run<kHead>([&](int32_t row, int32_t column) {
        const auto vector = [&](int32_t i) -> uint4& {
          return *reinterpret_cast<uint4*>(tile.at(row, column + i * kVector));
        };
        constexpr int32_t kOctets = kVectorBytes / Codec::kBits;
        const __half2 both = std::bit_cast<__half2_raw>(vector(3).x);
        const __half2 scale = row % 2 == 0 ? __low2half2(both) : __high2half2(both);
        // From the end, so that no code is overwritten before it is read.
#pragma unroll
        for (int32_t strip = kRunValues / kVector / kOctets - 1; strip >= 0; --strip) {
          const uint4 codes = vector(strip);
          const uint32_t words[] = {codes.x, codes.y, codes.z, codes.w};
#pragma unroll
          for (int32_t i = 0; i < kOctets; ++i) {
            kv::Octet<Codec> octet;
#pragma unroll
            for (int32_t j = 0; j < 4 / kOctets; ++j) octet.words[j] = words[i * 4 / kOctets + j];
            vector(strip * kOctets + i) = {pair_of(octet, 0, scale), pair_of(octet, 1, scale),
                                           pair_of(octet, 2, scale), pair_of(octet, 3, scale)};
          }
        }
      });
    }
  });
}

/// Turns a whole tile of bf16 into fp16. kDecodeThreads threads call it between two barriers.
template <typename AnyTile>
__device__ void convert_to_halves(AnyTile& tile) {
  auto* vectors = reinterpret_cast<uint4*>(&tile);
  for (uint32_t i = threadIdx.x % kDecodeThreads; i < sizeof(tile) / kVectorBytes;
       i += kDecodeThreads) {
    const uint4 v = vectors[i];
    vectors[i] = {halves_of_bf16(v.x), halves_of_bf16(v.y), halves_of_bf16(v.z),
                  halves_of_bf16(v.w)};
  }
}

}  // namespace reprise::cuda
