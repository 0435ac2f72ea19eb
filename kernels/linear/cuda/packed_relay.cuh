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

/// Two groups' scales for each of the 8 rows that are one half of the lanes' rows.
using ScalePairs = float4[8];

struct Shared {
  struct Warp {
    union {
      Tokens x;
      Patch patch;
    };
    /// By tile, by half and by pair of groups.
    ScalePairs scales[kTurnTiles][2][2];
  } warps[kWarps];
  float4 handed[kTokens / 8][kWarp];
};

/// A lane's weights for one turn. The four lanes that have the same rows share the work on scales:
/// each works out those of one tile.
template <WeightEncoding kEncoding>
class Turn {
 public:
  /// A tile past the end keeps older codes, under the last scales; the tokens have zeros there.
  __device__ void load(const StripLayout& layout, const uint32_t* strip, int32_t turn) {
    const int32_t first = turn * kTurnTiles;
    const uint32_t* tiles = strip + (layout.first_code + first * Codes::kTileWords);
#pragma unroll
    for (int32_t i = 0; i < kTurnTiles; ++i) {
      if (first + i < layout.tiles) codes_[i].load(tiles + i * Codes::kTileWords, lane_index());
    }
    scales_.load(layout, strip, min(first + lane_index() % 4, layout.tiles - 1), lane_index());
  }

  __device__ void decode(Shared::Warp& own, Weights& weights) const {
#pragma unroll
    for (int32_t i = 0; i < Codes::D::kGroups; ++i) {
      const auto first = scales_(i % 2, i / 2 * 2);
      const auto second = scales_(i % 2, i / 2 * 2 + 1);
      own.scales[lane_index() % 4][i % 2][i / 2][fragment_row()] = {first.times, first.plus,
                                                                    second.times, second.plus};
    }
    __syncwarp();
#pragma unroll
    for (int32_t i = 0; i < kTurnTiles; ++i) {
      const auto scale_of = [&](int32_t half, int32_t group) -> Codes::D::Scale {
        const float4 two = own.scales[i][half][group / 2][fragment_row()];
        return {group % 2 == 0 ? two.x : two.z, group % 2 == 0 ? two.y : two.w};
      };
      codes_[i].decode(scale_of, [&](int32_t step, int32_t part, uint32_t pair) {
        weights[i][step].parts[part] = pair;
      });
      pin(weights[i]);
    }
  }

 private:
  using Codes = LaneCodes<kEncoding>;

  Codes codes_[kTurnTiles];
  LaneScales<kEncoding> scales_;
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

/// Registers hold one round of turns ahead; this keeps the memory busy with the round after that.
__device__ inline void prefetch_round(const StripLayout& layout, const uint32_t* strip,
                                      int32_t first_turn) {
  const int32_t first = first_turn * kTurnTiles;
  const int32_t tiles = min(kWarps * kTurnTiles, layout.tiles - first);
  if (tiles <= 0) return;
  prefetch(strip + layout.first_code + first * layout.tile_words,
           tiles * layout.tile_words * sizeof(uint32_t));
}

/// For 8 tokens in each part.
template <int32_t kParts>
__device__ void multiply(Sums& sums, const Weights& weights, const Tokens& x) {
#pragma unroll
  for (int32_t step = 0; step < kTurnTiles * kTileSteps; step += 2) {
    RightPair two_steps[kParts];
#pragma unroll
    for (int32_t part = 0; part < kParts; ++part) {
      two_steps[part] = as_pair(load_parts<false>(x.rows[part * 8 + lane_index() % 8] +
                                                  lane_index() / 8 * 8 + step * 16));
    }
#pragma unroll
    for (int32_t i = 0; i < 2 * kParts; ++i) {
      multiply_add(sums[i % kParts], weights[step / kTileSteps][step % kTileSteps + i / kParts],
                   two_steps[i % kParts].halves[i / kParts]);
    }
  }
}

/// The barrier at which a turn's warp meets the one before it.
__device__ inline int32_t barrier_of(int32_t turn) { return 1 + turn % kWarps; }

template <WeightEncoding kEncoding>
__global__ __launch_bounds__(kThreads, kResidentBlocks) void linear(
    const __grid_constant__ PackedProduct product) {
  const LinearArgs& args = product.args;
  auto& shared = shared_memory<Shared>();
  auto& own = shared.warps[warp_index()];
  // Neighbouring blocks share their weights.
  const int32_t token_blocks = divide_up(args.rows.capacity, kTokens);
  const int32_t strip = blockIdx.x / token_blocks;
  const int32_t first_token = blockIdx.x % token_blocks * kTokens;
  const int32_t turns = divide_up(product.layout.tiles, kTurnTiles);
  const uint32_t* words = product.strip(strip);

  Turn<kEncoding> packed;
  packed.load(product.layout, words, warp_index());
  if (threadIdx.x == 0) {
    prefetch(words, product.layout.first_code * sizeof(uint32_t));
    prefetch_round(product.layout, words, kWarps);
  }
  await_inputs();
  const int32_t tokens = min(kTokens, *args.rows.live - first_token);
  if (tokens <= 0) return;

#pragma unroll 1
  for (int32_t turn = warp_index(); turn < turns; turn += kWarps) {
    load_tokens(own.x, args.x, first_token, tokens, turn);
    if (threadIdx.x == 0) prefetch_round(product.layout, words, turn + 2 * kWarps);
    Weights weights;
    packed.decode(own, weights);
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
    if (turn + 1 == turns) return store_strip(args, sums, own.patch, strip, first_token, tokens);
#pragma unroll
    for (int32_t i = 0; i < kTokens / 8; ++i)
      shared.handed[i][lane_index()] = {sums[i][0], sums[i][1], sums[i][2], sums[i][3]};
    arrive_threads(barrier_of(turn + 1), 2 * kWarp);
  }
}

}  // namespace reprise::cuda::relay
