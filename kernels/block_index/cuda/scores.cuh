#pragma once

// The scores of key blocks, for a slice of the step's rows. A block of threads takes 16 rows, run
// by run, and its warps share out the key blocks.

#include "kernels/block_index/block_index.h"
#include "kernels/device/cuda/tile.cuh"

namespace reprise::cuda::block_index {

inline constexpr int32_t kScoreWarps = 8;
inline constexpr int32_t kScoreRows = 16;
/// A warp holds this many parts of 8 key blocks while it goes through the heads.
inline constexpr int32_t kKeyParts = 4;
inline constexpr int32_t kWarpBlocks = 8 * kKeyParts;
/// Of 32 dimensions each. A lane has 8 neighbouring ones of a key and of a query, which it gives
/// to two products; any order of dimensions will do, if both have it.
inline constexpr int32_t kChunks = kMaxIndexHeadSize / 32;

/// The rows from `first_row` on have their scores `pitch` apart.
struct Slice {
  int32_t first_row;
  int32_t rows;
  float* scores;
  int64_t pitch;
};

/// By head, by chunk, by half of the rows, and by lane.
using SharedQueries = uint4[kMaxIndexHeads][kChunks][2][kWarp];

__device__ inline void score_blocks(const PickBlocksArgs& args, const SharedQueries& queries,
                                    const AttentionRun& run, int32_t first_block, int32_t full,
                                    float (&scores)[kKeyParts][4]) {
  uint4 keys[kKeyParts][kChunks] = {};
#pragma unroll
  for (int32_t part = 0; part < kKeyParts; ++part) {
    const auto* key = reinterpret_cast<const uint4*>(
        args.pooled_key(run, min(first_block + 8 * part + fragment_row(), full - 1)));
#pragma unroll
    for (int32_t chunk = 0; chunk < kChunks; ++chunk) {
      if (32 * chunk < args.head_size) keys[part][chunk] = key[4 * chunk + lane_index() % 4];
    }
  }
  for (int32_t head = 0; head < args.heads(); ++head) {
    float products[kKeyParts][4] = {};
#pragma unroll
    for (int32_t chunk = 0; chunk < kChunks; ++chunk) {
      if (32 * chunk >= args.head_size) break;
      const uint4 upper = queries[head][chunk][0][lane_index()];
      const uint4 lower = queries[head][chunk][1][lane_index()];
#pragma unroll
      for (int32_t part = 0; part < kKeyParts; ++part) {
        const uint4 key = keys[part][chunk];
        multiply_add(products[part], Left{{upper.x, lower.x, upper.y, lower.y}},
                     Right{{key.x, key.y}});
        multiply_add(products[part], Left{{upper.z, lower.z, upper.w, lower.w}},
                     Right{{key.z, key.w}});
      }
    }
#pragma unroll
    for (int32_t i = 0; i < 4 * kKeyParts; ++i)
      scores[i / 4][i % 4] += fmaxf(products[i / 4][i % 4], 0);
  }
}

/// The grid is tiles of rows × shares of the key blocks.
static __global__ __launch_bounds__(kScoreWarps* kWarp) void score(
    const __grid_constant__ PickBlocksArgs args, Slice slice) {
  __shared__ SharedQueries queries;
  const StepTable& table = *args.step.table;
  const int32_t first = slice.first_row + blockIdx.x * kScoreRows;
  const int32_t end = min(first + kScoreRows, table.rows.count);
  await_inputs();
  if (first >= end) return;
  const int32_t chunks = args.head_size / 32;
  for (int32_t i = warp_index(); i < 2 * chunks * args.heads(); i += kScoreWarps) {
    const Bf16* q = args.q[min(first + i % 2 * 8 + fragment_row(), end - 1)] + i / 2 * 32;
    queries[i / 2 / chunks][i / 2 % chunks][i % 2][lane_index()] =
        reinterpret_cast<const uint4*>(q)[lane_index() % 4];
  }
  __syncthreads();

  for (int32_t from = first, to = first; from < end; from = to) {
    const AttentionRun run = run_of_row(table, from);
    to = min(end, run.first_row + run.queries);
    const int32_t full = args.blocks.full_at(table.rows[to - 1].position);
    if (full <= args.picked.width) continue;
    for (int32_t block = (blockIdx.y * kScoreWarps + warp_index()) * kWarpBlocks; block < full;
         block += gridDim.y * kScoreWarps * kWarpBlocks) {
      float scores[kKeyParts][4] = {};
      score_blocks(args, queries, run, block, full, scores);
#pragma unroll
      for (int32_t i = 0; i < 2 * kKeyParts; ++i) {
        const int32_t row = first + i % 2 * 8 + fragment_row();
        if (row < from || row >= to) continue;
        const float* pair = scores[i / 2] + i % 2 * 2;
        *reinterpret_cast<float2*>(slice.scores + (row - slice.first_row) * slice.pitch + block +
                                   i / 2 * 8 + fragment_column()) = {pair[0], pair[1]};
      }
    }
  }
}

}  // namespace reprise::cuda::block_index
