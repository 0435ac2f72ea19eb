#pragma once

// A coded plane becomes a tile of fp16 in place. Each thread copies the codes of some runs of 32
// values to where those values will stand, and later expands them. No other thread touches them, so
// this takes neither more shared memory nor a barrier.

#include "kernels/kv/halves.cuh"

namespace reprise::cuda {

inline constexpr int32_t kDecodeThreads = 2 * kPageRows;
inline constexpr int32_t kRunValues = 32;

/// Calls `visit(row, column)` for each of this thread's runs.
template <int32_t kHead, typename Visit>
__device__ void for_each_run(const Visit& visit) {
  const int32_t thread = threadIdx.x % kDecodeThreads;
#pragma unroll
  for (int32_t first = 0; first < kHead; first += 2 * kRunValues)
    visit(thread % kPageRows, first + thread / kPageRows * kRunValues);
}

/// Starts to copy. Rows from `present` on become zeros.
template <int32_t kHead>
__device__ void load_codes(Tile<kPageRows, kHead>& tile, const kv::CodedPlane& plane,
                           int32_t present) {
  kv::with_codec(plane.encoding, [&]<typename Codec>(Codec) {
    for_each_run<kHead>([&](int32_t row, int32_t column) {
#pragma unroll
      for (int32_t i = 0; i < kRunValues / kStripValues<Codec>; ++i)
        copy_async(tile.at(row, column + i * kVector),
                   &plane.octet<Codec>(row, column + i * kStripValues<Codec>), row < present);
      // The smallest copy takes the scales of two rows.
      if constexpr (Codec::kGroup != 0)
        copy_word_async(tile.at(row, column + 3 * kVector), &plane.scale<Codec>(row & ~1, column),
                        row < present);
    });
  });
}

/// Once this thread's copies have landed.
template <int32_t kHead>
__device__ void expand_codes(Tile<kPageRows, kHead>& tile, KvEncoding encoding) {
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
#pragma unroll
          for (int32_t i = 0; i < kOctets; ++i)
            vector(strip * kOctets + i) = halves_of<Codec>(codes, i, scale);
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
