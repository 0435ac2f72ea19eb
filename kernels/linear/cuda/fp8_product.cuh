#pragma once

// The product of FP8 weights and activations, on Hopper. Every row count takes wgmma, because
// mma.sync adds FP8 products in another way.
//
// The tensor cores sum one block of 128 columns from zero. Then y ← y + (sum · token's scale) ·
// weights' scale in fp32, block by block. One warpgroup does that while another multiplies.

#include <algorithm>

#include "kernels/device/cuda/hopper.cuh"
#include "kernels/linear/cuda/fp8_tokens.cuh"
#include "kernels/linear/cuda/packed.cuh"
#include "kernels/linear/cuda/sweep.cuh"

namespace reprise::cuda::fp8_product {

/// A strip's codes in one block: by tile, by half and by lane, a quad for each step.
using StripCodes = uint4[2][2][kWarp];

/// Each of `Groups` warpgroups takes `Passes` times 64 rows of weights, for all the tokens.
template <int32_t Groups, int32_t Passes, int32_t Tokens>
struct Blocking {
  static constexpr int32_t kWarps = 4 * Groups;
  static constexpr int32_t kPasses = Passes;
  static constexpr int32_t kTokens = Tokens;
  static constexpr int32_t kStrips = kWarps * Passes;
  static constexpr int32_t kOutputs = kStrips * kStripRows;
  static constexpr int32_t kThreads = (Groups + 1) * kWarpgroup;
  static constexpr int32_t kStageBytes = (kOutputs + Tokens) * (kBlockColumns + sizeof(float));

  struct alignas(1024) Stage {
    /// Its elements are pairs of codes.
    Tile<Tokens, kBlockColumns / 2> x;
    StripCodes weights[kStrips];
    /// By `fragment_row()`, for both halves.
    float2 weight_scales[kStrips][8];
    /// By part of 8 tokens, and by pair.
    float2 token_scales[Tokens / 8][4];
  };
  static constexpr int32_t kStages =
      std::min<int32_t>((222 * 1024 - kWarps * sizeof(Patch)) / sizeof(Stage), 16);

  struct Shared {
    Stage ring[kStages];
    Patch patches[kWarps];
    Barrier filled[kStages];
    Barrier emptied[kStages];
  };
};

struct Product {
  CUtensorMap x;
  /// The boxes of these two are a block's share of the strips.
  CUtensorMap weights;
  CUtensorMap weight_scales;
  Tokens tokens;
  PackedProduct packed;
  /// See Sweep.
  int32_t cluster;
};

/// The copy engine takes the tokens' scales from multiples of 16 bytes.
template <typename B>
using Pieces = Sweep<B::kTokens, kVectorBytes / sizeof(float)>;

inline constexpr int32_t kStripWords = sizeof(StripCodes) / sizeof(uint64_t);

template <typename B>
__device__ void feed(const Product& product, typename B::Shared& shared, Pieces<B> pieces) {
  const int32_t share = blockIdx.x % product.cluster * (B::kStrips / 2);
  const int32_t blocks = product.packed.args.weight.columns / kBlockColumns;
  RingPosition<B::kStages> ring;
  for (Piece piece; pieces.take(piece);) {
    const int32_t first_token = piece.block.first_token;
    const int32_t strip = piece.first_row / kStripRows + share;
    const int32_t group = on_group_axis(product.packed.args, piece);
    for (int32_t block = 0; block < blocks; ++block, ring.advance()) {
      typename B::Stage& stage = shared.ring[ring.stage];
      Barrier& filled = shared.filled[ring.stage];
      const auto load_shared = [&](void* to, const CUtensorMap& map, int32_t first) {
        if (product.cluster == 1) return load_box(to, map, {first, strip, group}, filled);
        load_box_for_pair(to, map, {first, strip, group}, filled);
      };
      shared.emptied[ring.stage].await(ring.parity ^ 1);
      if (!is_elected()) continue;
      filled.arrive_expecting(B::kStageBytes);
      load_box(&stage.x, product.x, block * kBlockColumns, first_token, filled);
      load_shared(stage.weights[share], product.weights, block * kStripWords);
      load_shared(stage.weight_scales[share], product.weight_scales, block * kStripRows);
      load_bytes(stage.token_scales,
                 product.tokens.scales + block * product.tokens.pitch + first_token,
                 sizeof(stage.token_scales), filled);
    }
    __syncwarp();
  }
}

/// Adds one block's products with a strip. The whole warpgroup calls it.
template <typename B>
__device__ void add_block(float (&sums)[B::kTokens / 8][4], const typename B::Stage& stage,
                          int32_t strip) {
  Left weights[4];
#pragma unroll
  for (int32_t tile = 0; tile < 2; ++tile) {
    const uint4 upper = stage.weights[strip][tile][0][lane_index()];
    const uint4 lower = stage.weights[strip][tile][1][lane_index()];
    weights[2 * tile] = {{upper.x, lower.x, upper.y, lower.y}};
    weights[2 * tile + 1] = {{upper.z, lower.z, upper.w, lower.w}};
  }
  float unscaled[B::kTokens / 8][4];
  pin(weights);
  begin_products();
#pragma unroll
  for (int32_t step = 0; step < 4; ++step)
    multiply_e4m3_async(unscaled, weights[step], describe(stage.x, step * 16), step > 0);
  commit_products();
  const float2 rows = stage.weight_scales[strip][fragment_row()];
  await_products<0>();
  pin(unscaled);
#pragma unroll
  for (int32_t part = 0; part < B::kTokens / 8; ++part) {
    const float2 tokens = stage.token_scales[part][lane_index() % 4];
#pragma unroll
    for (int32_t i = 0; i < 4; ++i) {
      // The product of the scales would be moved up between the wgmmas, and hold them back.
      const float scaled = unscaled[part][i] * (i % 2 == 0 ? tokens.x : tokens.y);
      sums[part][i] = fmaf(scaled, i < 2 ? rows.x : rows.y, sums[part][i]);
    }
  }
  pin(sums);
}

template <typename B>
__device__ void multiply(const Product& product, typename B::Shared& shared, Pieces<B> pieces) {
  const LinearArgs& args = product.packed.args;
  const int32_t own = uniform(warp_index()) * B::kPasses;
  // With few tokens a fence is much of a block's time, and the ring has stages to spare.
  constexpr int32_t kAtOnce = B::kStages == 16 ? 4 : 1;
  const auto release_up_to = [&](int32_t last) {
    // An arrival alone does not order plain loads before the copy engine's next write.
    publish_writes();
    __syncwarp();
#pragma unroll
    for (int32_t back = kAtOnce - 1; back >= 0; --back) {
      Barrier& emptied = shared.emptied[last - back];
      if (product.cluster == 1 && lane_index() == 0) emptied.arrive();
      if (product.cluster == 2 && lane_index() < 2) emptied.arrive_in(lane_index());
    }
  };
  RingPosition<B::kStages> ring;
  int32_t previous = -1;
  for (Piece piece; pieces.take(piece);) {
    float sums[B::kPasses][B::kTokens / 8][4] = {};
#pragma unroll 1
    for (int32_t left = args.weight.columns; left > 0; left -= kBlockColumns, ring.advance()) {
      shared.filled[ring.stage].await(ring.parity);
      // By now the loads of its scales have ended, so the fence waits for nothing.
      if (previous >= 0 && ring.stage % kAtOnce == 0) release_up_to(previous);
#pragma unroll
      for (int32_t pass = 0; pass < B::kPasses; ++pass)
        add_block<B>(sums[pass], shared.ring[ring.stage], own + pass);
      previous = ring.stage;
    }
    // nvcc would not unroll a loop over the passes, and so keep the sums in local memory.
    static_assert(B::kPasses <= 2);
    const int32_t strip = piece.first_row / kStripRows + own;
    Patch& patch = shared.patches[warp_index()];
    store_strip(args, sums[0], patch, strip, piece.block);
    if constexpr (B::kPasses == 2) store_strip(args, sums[1], patch, strip + 1, piece.block);
  }
}

template <typename B>
__global__ __launch_bounds__(B::kThreads, 1) void linear(
    [[maybe_unused]] const __grid_constant__ Product product) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  const LinearArgs& args = product.packed.args;
  auto& shared = shared_memory<typename B::Shared>();
  if (threadIdx.x < B::kStages) {
    shared.filled[threadIdx.x].init(1);
    shared.emptied[threadIdx.x].init(B::kWarps * product.cluster);
  }
  __syncthreads();
  if (product.cluster > 1) sync_cluster();
  await_inputs();
  const Pieces<B> pieces(args, B::kOutputs, product.cluster);

  // The widest blocks need more than an even share of the registers for their sums.
  constexpr bool kMovesRegisters = B::kPasses * B::kTokens > 128;
  if (threadIdx.x >= B::kWarps * kWarp) {
    if constexpr (kMovesRegisters) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (uniform(warp_index()) == B::kWarps) feed<B>(product, shared, pieces);
  } else {
    if constexpr (kMovesRegisters) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    multiply<B>(product, shared, pieces);
  }
  // A block's barriers must stay until its twin has arrived at them.
  if (product.cluster > 1) sync_cluster();
#endif
}

}  // namespace reprise::cuda::fp8_product
