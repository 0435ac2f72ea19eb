#pragma once

// The packed product for a few tokens and a matrix of few rows.
//
// A matrix of 4,096 rows has two strips for each multiprocessor, too few warps to keep it busy, and
// a strip's sums may not be split. So a block's warps take turns along one strip. Each decodes its
// next 256 columns into registers while it waits, then takes the sums from the warp before it, adds
// its columns and hands them on. The order is still one chain, with the columns ascending.

#include "kernels/device/cuda/wgmma.cuh"
#include "kernels/linear/cuda/packed_turn.cuh"
#include "kernels/linear/linear.h"

namespace reprise::cuda::relay {

inline constexpr int32_t kWarps = 4;
inline constexpr int32_t kThreads = kWarps * kWarp;
inline constexpr int32_t kTokens = 16;
/// Most earlier cards have shared memory for only two, which leaves more registers.
#if __CUDA_ARCH__ >= 900
inline constexpr int32_t kResidentBlocks = 3;
#else
inline constexpr int32_t kResidentBlocks = 2;
#endif

using Weights = Left[kTurnTiles][kTileSteps];
using Sums = float[kTokens / 8][4];

/// Padded, not swizzled, so that each of a lane's addresses is a constant away from its first.
struct alignas(16) Tokens {
  Bf16 rows[kTokens][kTurnColumns + kVector];
};

struct Shared {
  struct Warp {
    union {
      Tokens x;
      Patch patch;
    };
    TurnScales scales;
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
    copy_async(to.rows[row] + own, from, is_present);
  commit_copies();
}

/// For 8 tokens in each part.
template <int32_t kParts>
__device__ void multiply(Sums& sums, const Weights& weights, const Tokens& x) {
#pragma unroll
  for (int32_t tile = 0; tile < kTurnTiles; ++tile)
    multiply_tile<kParts>(sums, weights[tile], x.rows[0] + tile * kTileColumns,
                          kTurnColumns + kVector);
}

/// The barrier at which a turn's warp meets the one before it.
__device__ inline int32_t barrier_of(int32_t turn) { return 1 + turn % kWarps; }

template <WeightEncoding kEncoding>
__device__ void take_share(const PackedProduct& product, Share share) {
  const LinearArgs& args = product.args;
  auto& shared = shared_memory<Shared>();
  auto& own = shared.warps[warp_index()];
  const int32_t strip = share.first_strip;
  const int32_t first_token = share.block.first_token;
  const int32_t turns = divide_up(product.layout.tiles, kTurnTiles);
  const uint32_t* words = product.strip(share.block.weights, strip);

  Turn<kEncoding> packed;
  packed.load(product.layout, words, min(warp_index(), turns - 1));
  if (warp_index() == 0) product.prefetch_scales(words);
  share.await_rows();
  const int32_t tokens = min(kTokens, share.block.tokens());
  if (tokens <= 0) return;

#pragma unroll 1
  for (int32_t turn = warp_index(); turn < turns; turn += kWarps) {
    load_tokens(own.x, args.x, first_token, tokens, turn);
    packed.share_scales(own.scales);
    Weights weights;
#pragma unroll
    for (int32_t tile = 0; tile < kTurnTiles; ++tile) {
      packed.decode(own.scales, tile, weights[tile]);
      pin(weights[tile]);
    }
    if (turn + kWarps < turns) packed.load(product.layout, words, turn + kWarps);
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
    if (tokens <= 8) {
      multiply<1>(sums, weights, own.x);
    } else {
      multiply<2>(sums, weights, own.x);
    }
    __syncwarp();
    if (turn + 1 == turns) return store_strip(args, sums, own.patch, strip, share.block);
#pragma unroll
    for (int32_t i = 0; i < kTokens / 8; ++i)
      shared.handed[i][lane_index()] = {sums[i][0], sums[i][1], sums[i][2], sums[i][3]};
    arrive_threads(barrier_of(turn + 1), 2 * kWarp);
  }
}

/// The loop over a grouped product's shares would cost a plain one registers, and a tenth in time.
template <WeightEncoding kEncoding, bool kIsGrouped>
__global__ __launch_bounds__(kThreads, kResidentBlocks) void linear(
    const __grid_constant__ PackedProduct product) {
  share_codebook<kEncoding>();
  take_shares<kTokens, 1>(product.args, kIsGrouped,
                          [&](const Share& share) { take_share<kEncoding>(product, share); });
}

}  // namespace reprise::cuda::relay
