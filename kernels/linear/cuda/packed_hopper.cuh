#pragma once

// The Hopper packed product: a persistent grid in which one thread feeds tokens to a ring through
// the copy engine. Two warpgroups take 64 rows of weights each, as wgmma's operand in registers,
// and decode a tile while the tensor cores multiply the one before.

#include "kernels/device/cuda/hopper.cuh"
#include "kernels/linear/cuda/packed.cuh"
#include "kernels/linear/cuda/sweep.cuh"

namespace reprise::cuda::packed_hopper {

inline constexpr int32_t kStrips = 8;
inline constexpr int32_t kThreads = kStrips * kWarp + kWarpgroup;

template <int32_t kTokens>
struct Shared {
  static constexpr int32_t kStages = kTokens == 256 ? 6 : 8;

  Tile<kTokens, kTileColumns> ring[kStages];
  Patch patches[kStrips];
  Barrier filled[kStages];
  Barrier emptied[kStages];
};

struct Product {
  CUtensorMap x;
  PackedProduct packed;
};

template <int32_t kTokens>
using Pieces = Sweep<kTokens, kStrips * kStripRows>;

/// Tiles go in pairs. The copy engine gives zeros for one past the end.
__device__ inline int32_t paired_tiles(const Product& product) {
  return round_up(product.packed.layout.tiles, 2);
}

template <int32_t kTokens>
__device__ void feed(const Product& product, Shared<kTokens>& shared, Pieces<kTokens> pieces) {
  RingPosition<Shared<kTokens>::kStages> ring;
  for (Piece piece; pieces.take(piece);) {
    const int32_t first_token = piece.block.first_token;
#pragma unroll 1
    for (int32_t tile = 0; tile < paired_tiles(product); ++tile, ring.advance()) {
      Barrier& filled = shared.filled[ring.stage];
      shared.emptied[ring.stage].await(ring.parity ^ 1);
      filled.arrive_expecting(sizeof(shared.ring[0]));
      load_box(&shared.ring[ring.stage], product.x, tile * kTileColumns, first_token, filled);
    }
  }
}

template <WeightEncoding kEncoding, int32_t kTokens>
__device__ void multiply(const Product& whole, Shared<kTokens>& shared, Pieces<kTokens> pieces) {
  const PackedProduct& product = whole.packed;
  const auto release = [&](int32_t stage) {
    if (lane_index() == 0) shared.emptied[stage].arrive();
  };
  LaneTile<kEncoding> packed[2];
  const uint32_t* words = nullptr;
  Piece piece;
  const auto begin = [&] {
    if (!pieces.take(piece)) return false;
    words = product.strip(piece.block.weights, piece.first_row / kStripRows + warp_index());
    product.load(packed[0], words, 0);
    product.load(packed[1], words, 1);
    return true;
  };

  RingPosition<Shared<kTokens>::kStages> ring;
  float sums[kTokens / 8][4] = {};
  for (bool has_piece = begin(); has_piece;) {
    int32_t previous = 0;
    Left weights[2][kTileSteps];
#pragma unroll 1
    for (int32_t first = 0; first < paired_tiles(whole); first += 2) {
#pragma unroll
      for (int32_t i = 0; i < 2; ++i, ring.advance()) {
        // Only the products of the tile before are in flight, and they read the other operands.
        decode(packed[i], weights[i]);
        pin(weights[i]);
        product.load(packed[i], words, first + i + 2);
        shared.filled[ring.stage].await(ring.parity);
        begin_products();
#pragma unroll
        for (int32_t step = 0; step < kTileSteps; ++step) {
          multiply_async(sums, weights[i][step], describe(shared.ring[ring.stage], step * 16),
                         first + i + step > 0);
        }
        commit_products();
        await_products<1>();
        if (first + i > 0) release(previous);
        previous = ring.stage;
      }
    }
    await_products<0>();
    pin(sums);
    release(previous);
    const Piece ended = piece;
    // The next piece's first weights arrive while these outputs leave.
    has_piece = begin();
    store_strip(product.args, sums, shared.patches[warp_index()],
                ended.first_row / kStripRows + warp_index(), ended.block);
  }
}

template <WeightEncoding kEncoding, int32_t kTokens>
__global__ __launch_bounds__(kThreads, 1) void linear(
    [[maybe_unused]] const __grid_constant__ Product product) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  auto& shared = shared_memory<Shared<kTokens>>();
  if (threadIdx.x < Shared<kTokens>::kStages) {
    shared.filled[threadIdx.x].init(1);
    shared.emptied[threadIdx.x].init(kStrips);
  }
  __syncthreads();
  await_inputs();
  const Pieces<kTokens> pieces(product.packed.args, product.packed.args.is_grouped());

  // The widest blocks need more than an even share of the registers for their sums.
  constexpr bool kMovesRegisters = kTokens == 256;
  if (threadIdx.x >= kStrips * kWarp) {
    if constexpr (kMovesRegisters) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x % kWarpgroup == 0) feed(product, shared, pieces);
  } else {
    if constexpr (kMovesRegisters) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    multiply<kEncoding>(product, shared, pieces);
  }
#endif
}

}  // namespace reprise::cuda::packed_hopper
