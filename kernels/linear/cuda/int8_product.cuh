#pragma once

// The product with int8 activations, for every card. A warp loads its strips straight into
// registers, and a block's warps share their tokens through a ring. The tensor cores give each
// block's integer sums; most of the time goes to scaling those, as int8_math.h says.

#include "kernels/linear/cuda/int8_tokens.cuh"

namespace reprise::cuda::int8_product {

/// Each of `Warps` warps takes `Strips` strips for `Parts` times 8 tokens, and loads `Depth` tiles
/// at a time.
template <int32_t Warps, int32_t Strips, int32_t Parts, int32_t Depth>
struct Blocking {
  static constexpr int32_t kWarps = Warps;
  static constexpr int32_t kThreads = Warps * kWarp;
  static constexpr int32_t kStrips = Strips;
  static constexpr int32_t kParts = Parts;
  static constexpr int32_t kTokens = 8 * Parts;
  static constexpr int32_t kDepth = Depth;
  static constexpr int32_t kStages = 3;

  template <int32_t kGroups>
  union Shared {
    TokenTile<kGroups> ring[kStages][Parts][Depth];
    Patch patches[Warps];
  };
};

/// A lane's share of one tile of a strip.
template <int32_t kGroups>
class Operands {
 public:
  template <WeightEncoding kEncoding>
  __device__ void unpack(const LaneTile<kEncoding>& packed) {
    packed.unpack([&](int32_t half, int32_t step, uint32_t quad) { quads_[step][half] = quad; });
#pragma unroll
    for (int32_t group = 0; group < kGroups; ++group) {
      constexpr uint32_t kOnes = 0x01010101;
      float framed[4];
      multiply(framed, group, {kOnes, kOnes, kOnes, kOnes});
#pragma unroll
      for (int32_t half = 0; half < 2; ++half) {
        const auto scale = packed.integer_scale(half, group);
        rows_[group][half] = {scale.times, scale.plus, framed[2 * half] - int8::kRounder};
      }
    }
  }

  /// Adds the products with one block of 8 tokens, of which the lane has two.
  __device__ void add(float (&sums)[4], int32_t group, const uint32_t (&x)[kTileSteps],
                      const TokenScales (&tokens)[2]) const {
    float framed[4];
    multiply(framed, group, x);
#pragma unroll
    for (int32_t i = 0; i < 4; ++i) {
      const TokenScales& token = tokens[i % 2];
      const RowScales& row = rows_[group][i / 2];
      const float term =
          fmaf(token.centre, row.code_sum, fmaf(framed[i], token.scale, token.unframe));
      sums[i] = fmaf(token.sum, row.plus, fmaf(term, row.times, sums[i]));
    }
  }

 private:
  /// The integer sums start at the bits of kRounder, so as floats they are that much too large.
  /// That spares their conversion, which is slow.
  __device__ void multiply(float (&framed)[4], int32_t group,
                           const uint32_t (&x)[kTileSteps]) const {
    constexpr auto kStart = __builtin_bit_cast(uint32_t, int8::kRounder);
    uint32_t sums[4];
    if constexpr (kGroups == kTileSteps) {
      asm("mma.sync.aligned.m16n8k16.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
          "{%7, %7, %7, %7};"
          : "=r"(sums[0]), "=r"(sums[1]), "=r"(sums[2]), "=r"(sums[3])
          : "r"(quads_[group][0]), "r"(quads_[group][1]), "r"(x[group]), "r"(kStart));
    } else {
      const int32_t step = 2 * group;
      asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
          "{%8, %9}, {%10, %10, %10, %10};"
          : "=r"(sums[0]), "=r"(sums[1]), "=r"(sums[2]), "=r"(sums[3])
          : "r"(quads_[step][0]), "r"(quads_[step][1]), "r"(quads_[step + 1][0]),
            "r"(quads_[step + 1][1]), "r"(x[step]), "r"(x[step + 1]), "r"(kStart));
    }
#pragma unroll
    for (int32_t i = 0; i < 4; ++i) framed[i] = __uint_as_float(sums[i]);
  }

  struct RowScales {
    float times;
    float plus;
    float code_sum;
  };

  uint32_t quads_[kTileSteps][2];
  /// By group and by half.
  RowScales rows_[kGroups][2];
};

/// Starts to copy the tiles from `first_tile` on, of the parts that have any of the `tokens`.
template <typename B, typename Tokens>
__device__ void load_tokens(Tokens (&stage)[B::kParts][B::kDepth], const Tokens* x, int32_t tiles,
                            int32_t first_tile, int32_t tokens) {
  constexpr int32_t kTileVectors = sizeof(Tokens) / kVectorBytes;
  constexpr int32_t kPartVectors = B::kDepth * kTileVectors;
  const auto* from = reinterpret_cast<const uint4*>(x + first_tile);
#pragma unroll
  for (int32_t first = 0; first < B::kParts * kPartVectors; first += B::kThreads) {
    const int32_t index = first + threadIdx.x;
    const int32_t part = index / kPartVectors;
    const int32_t within = index % kPartVectors;
    if (part < B::kParts && 8 * part < tokens && first_tile + within / kTileVectors < tiles)
      copy_async(reinterpret_cast<uint4*>(stage) + index,
                 from + (part * tiles * kTileVectors + within));
  }
  commit_copies();
}

template <typename B, int32_t kGroups>
__device__ void add_tile(float (&sums)[B::kStrips][B::kParts][4], int32_t part,
                         const Operands<kGroups> (&weights)[B::kStrips],
                         const TokenTile<kGroups>& x) {
  const auto codes = *reinterpret_cast<const WordsTogether<kTileSteps>*>(x.codes[lane_index()]);
#pragma unroll
  for (int32_t group = 0; group < kGroups; ++group) {
    const TokenScales scales[2] = {x.scales[group][fragment_column()],
                                   x.scales[group][fragment_column() + 1]};
#pragma unroll
    for (int32_t s = 0; s < B::kStrips; ++s)
      weights[s].add(sums[s][part], group, codes.words, scales);
  }
}

template <WeightEncoding kEncoding, typename B>
__device__ void take_share(const PackedProduct& product, Share share) {
  constexpr int32_t kGroups = form_of(kEncoding).scales.groups();
  const LinearArgs& args = product.args;
  auto& shared = shared_memory<typename B::template Shared<kGroups>>();
  const int32_t first_strip = share.first_strip + warp_index() * B::kStrips;
  const int32_t first_token = share.block.first_token;
  const int32_t tiles = product.layout.tiles;
  const auto* x = reinterpret_cast<const TokenTile<kGroups>*>(args.workspace) +
                  int64_t{first_token} / 8 * tiles;

  struct Batch {
    LaneTile<kEncoding> tiles[B::kDepth][B::kStrips];
  } coming;
  const auto load_weights = [&](int32_t first_tile) {
#pragma unroll
    for (int32_t i = 0; i < B::kDepth * B::kStrips; ++i) {
      product.load(coming.tiles[i / B::kStrips][i % B::kStrips],
                   product.strip(share.block.weights, first_strip + i % B::kStrips),
                   first_tile + i / B::kStrips);
    }
  };
  load_weights(0);
  share.await_rows();
  const int32_t tokens = share.block.tokens();
  if (tokens <= 0) return;
  for (int32_t stage = 0; stage < B::kStages - 1; ++stage)
    load_tokens<B>(shared.ring[stage], x, tiles, stage * B::kDepth, tokens);

  float sums[B::kStrips][B::kParts][4] = {};
#pragma unroll 1
  for (int32_t first = 0, stage = 0; first < tiles; first += B::kDepth) {
    const Batch packed = coming;
    load_weights(first + B::kDepth);
    await_copies<B::kStages - 2>();
    __syncthreads();
    load_tokens<B>(shared.ring[stage == 0 ? B::kStages - 1 : stage - 1], x, tiles,
                   first + (B::kStages - 1) * B::kDepth, tokens);
#pragma unroll
    for (int32_t i = 0; i < B::kDepth; ++i) {
      if (first + i >= tiles) break;
      Operands<kGroups> weights[B::kStrips];
#pragma unroll
      for (int32_t s = 0; s < B::kStrips; ++s) weights[s].unpack(packed.tiles[i][s]);
#pragma unroll
      for (int32_t part = 0; part < B::kParts; ++part) {
        // Other parts without tokens work on stale memory, into sums that nobody stores.
        if (part == B::kParts / 2 && tokens <= B::kTokens / 2) break;
        add_tile<B>(sums, part, weights, shared.ring[stage][part][i]);
      }
    }
    stage = stage + 1 == B::kStages ? 0 : stage + 1;
  }
  __syncthreads();
#pragma unroll
  for (int32_t s = 0; s < B::kStrips; ++s) {
    store_strip<Activations::kInt8>(args, sums[s], shared.patches[warp_index()], first_strip + s,
                                    share.block);
  }
}

template <WeightEncoding kEncoding, typename B>
__global__ __launch_bounds__(B::kThreads,
                             2) void linear(const __grid_constant__ PackedProduct product) {
  share_codebook<kEncoding>();
  // A TokenTile has 8 tokens, whatever their segments.
  take_shares<B::kTokens, B::kWarps * B::kStrips, 8>(
      product.args, product.args.is_grouped(),
      [&](const Share& share) { take_share<kEncoding, B>(product, share); });
}

}  // namespace reprise::cuda::int8_product
