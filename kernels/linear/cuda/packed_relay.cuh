#pragma once

// The packed product for a few tokens, where decoding decides the time.
//
// A matrix of 4,096 rows has two strips for each multiprocessor, too few warps to keep it busy, and
// a strip's sums may not be split. So a block's warps take turns along one strip. Each decodes its
// next 256 columns into registers while it waits, then takes the sums from the warp before it, adds
// its columns and hands them on. The order is still one chain, with the columns ascending.

#include "kernels/device/cuda/wgmma.cuh"
#include "kernels/linear/cuda/packed.cuh"

namespace reprise::cuda::relay {

inline constexpr int32_t kWarps = 4;
inline constexpr int32_t kThreads = kWarps * kWarp;
inline constexpr int32_t kTokens = 16;
inline constexpr int32_t kTurnTiles = 4;
inline constexpr int32_t kTurnColumns = kTurnTiles * kTileColumns;

using Tokens = Tile<kTokens, kTurnColumns>;
using Weights = Left[kTurnTiles][kTileSteps];
using Sums = float[kTokens / 8][4];

struct Shared {
  union {
    Tokens x;
    Patch patch;
  } warps[kWarps];
  float4 handed[kTokens / 8][kWarp];
};

/// Rows past `tokens` keep what they had, which reaches only sums that nobody stores.
__device__ inline void load_tokens(Tokens& to, Rows<const Bf16> x, int32_t first_token,
                                   int32_t tokens, int32_t turn) {
  const int32_t own = lane_index() * kVector;
  const int32_t column = turn * kTurnColumns + own;
  const bool is_present = column < x.width;
  const Bf16* from = x[first_token] + (is_present ? column : 0);
#pragma unroll 1
  for (int32_t row = 0; row < tokens; ++row, from += x.pitch)
    copy_async(to.at(row, own), from, is_present);
  commit_copies();
}

/// Registers hold one turn ahead; this keeps the memory busy with the turns after that.
template <WeightEncoding kEncoding>
__device__ void prefetch_turn(const StripLayout& layout, const uint32_t* strip, int32_t turn) {
  const int32_t first = turn * kTurnTiles;
  const int32_t tiles = min(kTurnTiles, layout.tiles - first);
  if (tiles <= 0 || lane_index() != 0) return;
  const int32_t spans = tiles >> layout.span_shift;
  prefetch(strip + layout.header<kEncoding>(first).shared,
           spans * layout.header_words * kStripRows * sizeof(uint32_t));
  prefetch(strip + layout.first_code + first * layout.tile_words,
           tiles * layout.tile_words * sizeof(uint32_t));
}

__device__ inline void multiply(Sums& sums, const Weights& weights, const Tokens& x,
                                int32_t tokens) {
  if (tokens <= 8) {
#pragma unroll
    for (int32_t step = 0; step < kTurnTiles * kTileSteps; ++step)
      multiply_add(sums[0], weights[step / kTileSteps][step % kTileSteps], x.right(0, step * 16));
    return;
  }
#pragma unroll
  for (int32_t step = 0; step < kTurnTiles * kTileSteps; ++step)
    multiply_add(sums, weights[step / kTileSteps][step % kTileSteps], x.right_pair(0, step * 16));
}

/// The barrier at which a turn's warp meets the one before it.
__device__ inline int32_t barrier_of(int32_t turn) { return 1 + turn % kWarps; }

template <WeightEncoding kEncoding>
__global__ __launch_bounds__(kThreads,
                             3) void linear(const __grid_constant__ PackedProduct product) {
  const LinearArgs& args = product.args;
  auto& shared = shared_memory<Shared>();
  auto& own = shared.warps[warp_index()];
  // Neighbouring blocks share their weights.
  const int32_t token_blocks = divide_up(args.rows.capacity, kTokens);
  const int32_t strip = blockIdx.x / token_blocks;
  const int32_t first_token = blockIdx.x % token_blocks * kTokens;
  const int32_t turns = divide_up(product.layout.tiles, kTurnTiles);
  const uint32_t* words = product.strip(strip);

  LaneTile<kEncoding> packed[kTurnTiles];
  const auto load_weights = [&](int32_t turn) {
#pragma unroll
    for (int32_t i = 0; i < kTurnTiles; ++i) product.load(packed[i], words, turn * kTurnTiles + i);
  };
  load_weights(warp_index());
  prefetch_turn<kEncoding>(product.layout, words, warp_index() + kWarps);
  await_inputs();
  const int32_t tokens = min(kTokens, *args.rows.live - first_token);
  if (tokens <= 0) return;

#pragma unroll 1
  for (int32_t turn = warp_index(); turn < turns; turn += kWarps) {
    load_tokens(own.x, args.x, first_token, tokens, turn);
    prefetch_turn<kEncoding>(product.layout, words, turn + 2 * kWarps);
    Weights weights;
#pragma unroll
    for (int32_t i = 0; i < kTurnTiles; ++i) {
      decode(packed[i], weights[i]);
      pin(weights[i]);
    }
    if (turn + kWarps < turns) load_weights(turn + kWarps);
    await_copies();
    __syncwarp();

    Sums sums = {};
    if (turn > 0) {
      sync_threads(barrier_of(turn), 2 * kWarp);
#pragma unroll
      for (int32_t i = 0; i < kTokens / 8; ++i) {
        const float4 four = shared.handed[i][lane_index()];
        sums[i][0] = four.x;
        sums[i][1] = four.y;
        sums[i][2] = four.z;
        sums[i][3] = four.w;
      }
    }
    multiply(sums, weights, own.x, tokens);
    __syncwarp();
    if (turn + 1 == turns) return store_strip(args, sums, own.patch, strip, first_token, tokens);
#pragma unroll
    for (int32_t i = 0; i < kTokens / 8; ++i)
      shared.handed[i][lane_index()] = {sums[i][0], sums[i][1], sums[i][2], sums[i][3]};
    arrive_threads(barrier_of(turn + 1), 2 * kWarp);
  }
}

}  // namespace reprise::cuda::relay
