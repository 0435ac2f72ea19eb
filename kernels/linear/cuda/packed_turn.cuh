#pragma once

// Most packed products go along a strip in *turns* of 256 columns.

#include "kernels/linear/cuda/packed.cuh"

namespace reprise::cuda {

inline constexpr int32_t kTurnTiles = 4;
inline constexpr int32_t kTurnColumns = kTurnTiles * kTileColumns;

/// Two groups' scales for each of the 8 rows that are one half of the lanes' rows.
using ScalePairs = float4[8];
/// By tile, by half and by pair of groups.
using TurnScales = ScalePairs[kTurnTiles][2][2];

/// A lane's weights for one turn. The four lanes that have the same rows share the work on scales:
/// each works out those of one tile.
template <WeightEncoding kEncoding>
class Turn {
 public:
  __device__ void load(const StripLayout& layout, const uint32_t* strip, int32_t turn) {
#pragma unroll
    for (int32_t tile = 0; tile < kTurnTiles; ++tile) load_codes(layout, strip, turn, tile);
    load_scales(layout, strip, turn);
  }

  /// A tile past the end keeps older codes, under the last scales; the tokens have zeros there.
  __device__ void load_codes(const StripLayout& layout, const uint32_t* strip, int32_t turn,
                             int32_t tile) {
    const int32_t first = turn * kTurnTiles;
    const uint32_t* tiles = strip + (layout.first_code + first * Codes::kTileWords);
    if (kIsWhole || first + tile < layout.tiles)
      codes_[tile].load(tiles + tile * Codes::kTileWords, lane_index());
  }
  __device__ void load_scales(const StripLayout& layout, const uint32_t* strip, int32_t turn) {
    const int32_t own = turn * kTurnTiles + lane_index() % 4;
    scales_.load(layout, strip, kIsWhole ? own : min(own, layout.tiles - 1), lane_index());
  }

  /// The whole warp calls it, and then `decode`.
  __device__ void share_scales(TurnScales& shared) const {
#pragma unroll
    for (int32_t i = 0; i < Codes::D::kGroups; ++i) {
      const auto first = scales_(i % 2, i / 2 * 2);
      const auto second = scales_(i % 2, i / 2 * 2 + 1);
      shared[lane_index() % 4][i % 2][i / 2][fragment_row()] = {first.times, first.plus,
                                                                second.times, second.plus};
    }
    __syncwarp();
  }

  __device__ void decode(const TurnScales& shared, int32_t tile,
                         Left (&weights)[kTileSteps]) const {
    const auto scale_of = [&](int32_t half, int32_t group) -> Codes::D::Scale {
      const float4 two = shared[tile][half][group / 2][fragment_row()];
      return {group % 2 == 0 ? two.x : two.z, group % 2 == 0 ? two.y : two.w};
    };
    codes_[tile].decode(scale_of, [&](int32_t step, int32_t part, uint32_t pair) {
      weights[step].parts[part] = pair;
    });
  }

 private:
  using Codes = LaneCodes<kEncoding>;
  /// Rows end with a turn.
  static constexpr bool kIsWhole = Codes::D::kScales.scaling == Scaling::kFactor;

  Codes codes_[kTurnTiles];
  LaneScales<kEncoding> scales_;
};

/// Adds a tile's products with 8 tokens for each part. `x` is the first token's first column in
/// shared memory, and tokens are `pitch` apart.
template <int32_t kParts>
__device__ void multiply_tile(float (*sums)[4], const Left (&weights)[kTileSteps], const Bf16* x,
                              int32_t pitch) {
  x += lane_index() % 8 * pitch + lane_index() / 8 * 8;
#pragma unroll
  for (int32_t step = 0; step < kTileSteps; step += 2) {
    RightPair two_steps[kParts];
#pragma unroll
    for (int32_t part = 0; part < kParts; ++part)
      two_steps[part] = as_pair(load_parts<false>(x + part * 8 * pitch + step * 16));
#pragma unroll
    for (int32_t i = 0; i < 2 * kParts; ++i) {
      multiply_add(sums[i % kParts], weights[step + i / kParts],
                   two_steps[i % kParts].halves[i / kParts]);
    }
  }
}

}  // namespace reprise::cuda
