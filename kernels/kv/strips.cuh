#pragma once

// A plane of fp16 in shared memory, laid out as in a coded page. wgmma reads that without a
// swizzle, so stored fp16 is an operand as it stands, and other codes are expanded to it.

#include "kernels/device/cuda/wgmma.cuh"
#include "kernels/kv/halves.cuh"

namespace reprise::cuda {

template <int32_t kHead>
struct alignas(128) Strips {
  uint4 octets[kHead / kv::kOctet][kPageRows];
};

/// From one of wgmma's blocks of 8 × 8 to the one below it.
inline constexpr uint32_t kEightRowsBytes = 8 * kVectorBytes;

/// 16 columns of every row.
template <int32_t kHead>
__device__ Across describe(const Strips<kHead>& tile, int32_t column) {
  return Across{descriptor(&tile, column / kv::kOctet * kv::kCodeStripBytes, kv::kCodeStripBytes,
                           kEightRowsBytes, false)};
}
/// 16 rows of every column.
template <int32_t kHead>
__device__ Down describe_down(const Strips<kHead>& tile, int32_t row) {
  return Down{descriptor(&tile, row * kVectorBytes, kEightRowsBytes, kv::kCodeStripBytes, false)};
}

/// A warp expands the first `kColumns` of a plane into strips. Rows from `present` on become zeros.
template <typename Codec, int32_t kColumns>
__device__ void expand_band(uint4* strips, const kv::CodedPlane& plane, int32_t present) {
  // A lane has two rows, and a turn is 16 bytes of codes of one of them.
  constexpr int32_t kTurns = 2 * kColumns / kStripValues<Codec>;
  constexpr int32_t kOctets = kStripValues<Codec> / kv::kOctet;
  constexpr int32_t kGroup = Codec::kGroup == 0 ? kColumns : Codec::kGroup;
  const kv::CodedPlane own = plane.from<Codec>(lane_index(), 0);
  const auto is_present = [&](int32_t turn) { return lane_index() + turn % 2 * kWarp < present; };
  __half2 scales[divide_up(kColumns, kGroup)][2];
#pragma unroll
  for (int32_t i = 0; i < 2 * divide_up(kColumns, kGroup); ++i)
    scales[i / 2][i % 2] = scale_at<Codec>(own, i % 2 * kWarp, i / 2 * kGroup, is_present(i));

  // The compiler moves no load past a store, so each is made some turns early.
  constexpr int32_t kAhead = 2;
  uint4 codes[kTurns];
#pragma unroll
  for (int32_t turn = -kAhead; turn < kTurns; ++turn) {
    if (const int32_t ahead = turn + kAhead; ahead < kTurns)
      codes[ahead] = reinterpret_cast<const uint4*>(own.codes)[ahead * kWarp];
    if (turn < 0) continue;
    if (Codec::kGroup == 0 && !is_present(turn)) codes[turn] = {};
    const __half2 scale = scales[turn / 2 * kStripValues<Codec> / kGroup][turn % 2];
#pragma unroll
    for (int32_t octet = 0; octet < kOctets; ++octet) {
      strips[(turn / 2 * kOctets + octet) * kPageRows + turn % 2 * kWarp + lane_index()] =
          halves_of<Codec>(codes[turn], octet, scale);
    }
  }
}

}  // namespace reprise::cuda
