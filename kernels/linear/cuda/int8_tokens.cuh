#pragma once

// The input of an int8 product, quantised into the right operands of mma.

#include "kernels/linear/cuda/packed.cuh"
#include "kernels/linear/int8_math.h"

namespace reprise::cuda::int8_product {

/// One token's block, as int8::BlockScale has it.
struct alignas(16) TokenScales {
  float scale;
  /// Takes kRounder off an integer sum that is multiplied by the scale.
  float unframe;
  float centre;
  float sum;
};

/// 64 columns of 8 tokens, in `kGroups` blocks. The workspace has all tiles of those tokens, and
/// then the next 8.
template <int32_t kGroups>
struct alignas(16) TokenTile {
  /// By lane, and by step of 16 columns. A word has the columns of the weights' quad.
  uint32_t codes[kWarp][kTileSteps];
  TokenScales scales[kGroups][8];
};

inline constexpr int32_t kQuantiseWarps = 4;

/// A warp for each TokenTile. Tokens that are not live, and columns past the end, become zeros.
template <int32_t kGroups>
__global__ __launch_bounds__(kQuantiseWarps* kWarp) void quantise(
    const __grid_constant__ LinearArgs args) {
  constexpr int32_t kSteps = kTileSteps / kGroups;
  await_inputs();
  const int32_t live = *args.rows.live;
  const int32_t tiles = tiles_per_strip(args.weight);
  const int32_t index = blockIdx.x * kQuantiseWarps + warp_index();
  if (index / tiles * 8 >= live) return;
  const int32_t token = index / tiles * 8 + fragment_row();

  uint32_t pairs[kGroups][2 * kSteps];
#pragma unroll
  for (int32_t i = 0; i < 2 * kTileSteps; ++i) {
    const int32_t column = index % tiles * kTileColumns + 8 * i + fragment_column();
    pairs[i / (2 * kSteps)][i % (2 * kSteps)] =
        token < live && column < args.x.width
            ? *reinterpret_cast<const uint32_t*>(args.x[token] + column)
            : 0;
  }

  TokenTile<kGroups>& to = reinterpret_cast<TokenTile<kGroups>*>(args.workspace)[index];
  uint32_t quads[kTileSteps] = {};
#pragma unroll
  for (int32_t group = 0; group < kGroups; ++group) {
    int32_t least = INT16_MAX;
    int32_t greatest = INT16_MIN;
#pragma unroll
    for (int32_t i = 0; i < 4 * kSteps; ++i) {
      const int32_t ordered = int8::in_order(pairs[group][i / 2] >> i % 2 * 16);
      least = min(least, ordered);
      greatest = max(greatest, ordered);
    }
#pragma unroll
    for (int32_t distance = 1; distance < 4; distance *= 2) {
      least = min(least, __shfl_xor_sync(kWholeWarp, least, distance));
      greatest = max(greatest, __shfl_xor_sync(kWholeWarp, greatest, distance));
    }
    const int8::BlockScale block(static_cast<int16_t>(least), static_cast<int16_t>(greatest));
    int32_t sum = 0;
#pragma unroll
    for (int32_t i = 0; i < 4 * kSteps; ++i) {
      const float2 values = unpack(pairs[group][i / 2]);
      const int8_t code = block.code(i % 2 == 0 ? values.x : values.y);
      sum += code;
      quads[group * kSteps + i / 4] |= uint32_t{static_cast<uint8_t>(code)} << i % 4 * 8;
    }
    const TokenScales scales = {block.scale(), block.scale() * -int8::kRounder, block.centre(),
                                block.sum(sum_lanes<4>(static_cast<float>(sum)), 16 * kSteps)};
    if (lane_index() % 4 == 0) to.scales[group][fragment_row()] = scales;
  }
  *reinterpret_cast<uint4*>(to.codes[lane_index()]) = {quads[0], quads[1], quads[2], quads[3]};
}

}  // namespace reprise::cuda::int8_product
