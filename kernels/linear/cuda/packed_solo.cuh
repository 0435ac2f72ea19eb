#pragma once

// The packed product for a few tokens and a matrix of many rows. Each multiprocessor has one block,
// which keeps the tokens whole in shared memory. A warp takes a strip from end to end and waits for
// no other, so its products hide behind its decoding.

#include "kernels/device/cuda/wgmma.cuh"
#include "kernels/linear/cuda/packed_turn.cuh"
#include "kernels/linear/linear.h"

namespace reprise::cuda::solo {

inline constexpr int32_t kMostWarps = 16;
inline constexpr int32_t kMostTokens = 16;

union WarpShared {
  /// For even turns and for odd ones.
  TurnScales scales[2];
  Patch patch;
};

/// Tokens are padded with zeros to whole turns, and then so that eight of them share no bank.
REPRISE_ANYWHERE inline int32_t token_pitch(const Matrix& weight) {
  return round_up(weight.columns, kTurnColumns) + kVector;
}

/// A WarpShared for each warp, and then the tokens.
inline size_t shared_bytes(const LinearArgs& args, int32_t warps) {
  return warps * sizeof(WarpShared) +
         round_up(args.rows.capacity, 8) * token_pitch(args.weight) * sizeof(Bf16);
}

__device__ inline void load_token(Bf16* to, int32_t pitch, Rows<const Bf16> x, int32_t token) {
#pragma unroll 1
  for (int32_t column = threadIdx.x * kVector; column < pitch; column += blockDim.x * kVector) {
    const bool is_present = column < x.width;
    copy_async(to + token * pitch + column, x[token] + (is_present ? column : 0), is_present);
  }
}

/// For 8 tokens in each part.
template <WeightEncoding kEncoding, int32_t kParts>
__global__ __launch_bounds__(kMostWarps* kWarp,
                             1) void linear(const __grid_constant__ PackedProduct product) {
  const LinearArgs& args = product.args;
  const StripLayout& layout = product.layout;
  const int32_t warps = blockDim.x / kWarp;
  const int32_t warp = uniform(warp_index());
  WarpShared* each = shared_memory<WarpShared[]>();
  Bf16* x = reinterpret_cast<Bf16*>(each + warps);
  const int32_t pitch = token_pitch(args.weight);
  const int32_t turns = divide_up(layout.tiles, kTurnTiles);
  const int32_t strips = strips_of(args.weight);

  Turn<kEncoding> packed[2];
  const uint32_t* words = nullptr;
  const auto begin = [&](int32_t strip) {
    if (strip >= strips) return;
    words = layout.band(args.weight, strip);
    packed[0].load(layout, words, 0);
    product.prefetch_scales(words);
  };
  int32_t strip = warp * gridDim.x + blockIdx.x;
  begin(strip);
  share_codebook<kEncoding>();
  await_inputs();
  const int32_t tokens = *args.rows.live;
  // The first does not wait for their count. Rows past it reach only sums that nobody stores.
  load_token(x, pitch, args.x, 0);
#pragma unroll 1
  for (int32_t token = 1; token < tokens; ++token) load_token(x, pitch, args.x, token);
  commit_copies();
  await_copies();
  __syncthreads();
  if (tokens <= 0) return;

  while (strip < strips) {
    float sums[kParts][4] = {};
#pragma unroll 1
    for (int32_t first = 0; first < turns; first += 2) {
#pragma unroll
      for (int32_t i = 0; i < 2; ++i) {
        const int32_t turn = first + i;
        if (turn == turns) break;
        packed[1 - i].load(layout, words, min(turn + 1, turns - 1));
        packed[i].share_scales(each[warp].scales[i]);
#pragma unroll
        for (int32_t tile = 0; tile < kTurnTiles; ++tile) {
          Left weights[kTileSteps];
          packed[i].decode(each[warp].scales[i], tile, weights);
          multiply_tile<kParts>(sums, weights, x + turn * kTurnColumns + tile * kTileColumns,
                                pitch);
        }
      }
    }
    // The next strip's first weights arrive while these outputs leave.
    const int32_t ended = strip;
    strip += warps * gridDim.x;
    begin(strip);
    __syncwarp();
    store_strip(args, sums, each[warp].patch, ended, {.end = tokens});
  }
}

}  // namespace reprise::cuda::solo
