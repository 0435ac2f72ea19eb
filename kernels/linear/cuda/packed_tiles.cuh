#pragma once

// The portable packed product for many tokens. A block's four warps share 64 tokens, so a decoded
// operand serves eight products, which hide its decoding.

#include "kernels/linear/cuda/packed.cuh"
#include "kernels/linear/linear.h"

namespace reprise::cuda::tiles {

inline constexpr int32_t kStrips = 4;
inline constexpr int32_t kThreads = kStrips * kWarp;
inline constexpr int32_t kTokens = 64;
inline constexpr int32_t kStages = 4;
inline constexpr int32_t kResidentBlocks = 3;

using Tokens = Tile<kTokens, kTileColumns>;

union Shared {
  Tokens ring[kStages];
  Patch patches[kStrips];
};

__device__ inline void load_tokens(Tokens& to, Rows<const Bf16> x, int32_t first_token,
                                   int32_t tokens, int32_t tile) {
  const int32_t first_column = tile * kTileColumns;
  const int32_t own_column = threadIdx.x % Tokens::kRowVectors * kVector;
  const int32_t rows = first_column + own_column < x.width ? tokens : 0;
  to.fill_async<kThreads>(threadIdx.x, [&](int32_t row) {
    return row < rows ? x[first_token + row] + first_column : nullptr;
  });
}

template <WeightEncoding kEncoding>
__device__ void take_share(const PackedProduct& product, Share share) {
  const LinearArgs& args = product.args;
  auto& shared = shared_memory<Shared>();
  const int32_t strip = share.first_strip + warp_index();
  const int32_t first_token = share.block.first_token;
  const int32_t count = product.layout.tiles;
  const uint32_t* words = product.strip(share.block.weights, strip);

  LaneTile<kEncoding> packed;
  product.load(packed, words, 0);
  share.await_rows();
  const int32_t tokens = share.block.tokens();
  if (tokens <= 0) return;
#pragma unroll 1
  for (int32_t tile = 0; tile < kStages - 1; ++tile) {
    if (tile < count) load_tokens(shared.ring[tile], args.x, first_token, tokens, tile);
    commit_copies();
  }

  float sums[kTokens / 8][4] = {};
#pragma unroll 1
  for (int32_t tile = 0; tile < count; ++tile) {
    Left weights[kTileSteps];
    decode(packed, weights);
    product.load(packed, words, tile + 1);
    await_copies<kStages - 2>();
    __syncthreads();
    if (const int32_t ahead = tile + kStages - 1; ahead < count)
      load_tokens(shared.ring[ahead % kStages], args.x, first_token, tokens, ahead);
    commit_copies();
    const Tokens& x = shared.ring[tile % kStages];
#pragma unroll
    for (int32_t step = 0; step < kTileSteps; ++step) {
#pragma unroll
      for (int32_t token = 0; token < kTokens; token += 16)
        multiply_add(&sums[token / 8], weights[step], x.right_pair(token, step * 16));
    }
  }
  __syncthreads();
  store_strip(args, sums, shared.patches[warp_index()], strip, share.block);
}

template <WeightEncoding kEncoding>
__global__ __launch_bounds__(kThreads, kResidentBlocks) void linear(
    const __grid_constant__ PackedProduct product) {
  share_codebook<kEncoding>();
  take_shares<kTokens, kStrips>(product.args, product.args.is_grouped(),
                                [&](const Share& share) { take_share<kEncoding>(product, share); });
}

}  // namespace reprise::cuda::tiles
