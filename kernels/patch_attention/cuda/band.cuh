#pragma once

// What both forms of the attention among patches share. A block takes 128 queries of one head
// through all keys, 64 at a time.

#include "kernels/device/cuda/tile.cuh"
#include "kernels/patch_attention/patch_attention.h"

namespace reprise::cuda::patch_attention {

inline constexpr int32_t kQueries = 128;
inline constexpr int32_t kKeys = 64;

/// Keys past the image's last and columns past the head's become zeros.
template <int32_t kVectors, int32_t kThreads, typename Stage>
__device__ void load_stage(const PatchAttentionArgs& args, int32_t first, int32_t count,
                           Stage& stage) {
  // A thread stays in one row, so that its addresses are a constant apart.
  constexpr int32_t kInRow = kThreads / kKeys;
  const int32_t key = threadIdx.x / kInRow;
  const bool has_key = first + key < count;
  const Bf16* from = args.key(has_key ? first + key : 0, blockIdx.y);
#pragma unroll
  for (int32_t turn = 0; turn * kInRow < kVectors; ++turn) {
    const int32_t column = (turn * kInRow + threadIdx.x % kInRow) * kVector;
    if (column >= kVectors * kVector) break;
    const bool is_there = has_key && column < args.head_size;
    const Bf16* own = from + (is_there ? column : 0);
    copy_async(stage.key_at(key, column), own, is_there);
    copy_async(stage.value_at(key, column), own + args.y.width, is_there);
  }
}

__device__ inline Left load_queries(const PatchAttentionArgs& args, int32_t first_row,
                                    int32_t first_column, int32_t count) {
  Left queries = {};
#pragma unroll
  for (int32_t part = 0; part < 4; ++part) {
    const int32_t row = first_row + part % 2 * 8 + fragment_row();
    const int32_t column = first_column + part / 2 * 8 + fragment_column();
    if (row < count && column < args.head_size)
      queries.parts[part] =
          *reinterpret_cast<const uint32_t*>(args.query(row, blockIdx.y) + column);
  }
  return queries;
}

/// What 16 queries have made of the keys so far. `kOctets` covers the head in eights.
template <int32_t kOctets>
struct Band {
  /// Turns scores into weights, and rescales what the earlier keys have added.
  __device__ void weigh(float (&scores)[kKeys / 8][4], float scale) {
#pragma unroll
    for (int32_t half = 0; half < 2; ++half) {
      float next = largest[half];
      for (const auto& four : scores) next = fmaxf(next, fmaxf(four[2 * half], four[2 * half + 1]));
      next = fmaxf(next, __shfl_xor_sync(kWholeWarp, next, 1));
      next = fmaxf(next, __shfl_xor_sync(kWholeWarp, next, 2));
      const float decay = power_of_two((largest[half] - next) * scale);
      largest[half] = next;
      totals[half] *= decay;
#pragma unroll
      for (int32_t i = 2 * half; i < 2 * half + 2; ++i) {
        for (auto& four : sums) four[i] *= decay;
        for (auto& four : scores)
          totals[half] += four[i] = power_of_two(fmaf(four[i], scale, -next * scale));
      }
    }
  }

  __device__ void store(const PatchAttentionArgs& args, int32_t first_row, int32_t count) const {
#pragma unroll
    for (int32_t half = 0; half < 2; ++half) {
      const float share = 1 / sum_lanes<4>(totals[half]);
      const int32_t row = first_row + half * 8 + fragment_row();
#pragma unroll
      for (int32_t octet = 0; octet < kOctets; ++octet) {
        if (row >= count || octet * 8 >= args.head_size) continue;
        Bf16* to = args.y[row] + blockIdx.y * args.head_size + octet * 8 + fragment_column();
        *reinterpret_cast<uint32_t*>(to) =
            pack(sums[octet][2 * half] * share, sums[octet][2 * half + 1] * share);
      }
    }
  }

  float sums[kOctets][4] = {};
  float largest[2] = {-INFINITY, -INFINITY};
  /// This lane's part of each row's sum of weights.
  float totals[2] = {};
};

__device__ inline void hide_past(int32_t keys, float (&scores)[kKeys / 8][4]) {
#pragma unroll
  for (int32_t i = 0; i < kKeys / 2; ++i) {
    if (i / 4 * 8 + fragment_column() + i % 2 >= keys) scores[i / 4][i % 4] = -INFINITY;
  }
}

__device__ inline float scale_of(const PatchAttentionArgs& args) {
  return kLog2OfE * rsqrtf(static_cast<float>(args.head_size));
}

}  // namespace reprise::cuda::patch_attention
