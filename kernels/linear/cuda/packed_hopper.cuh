#pragma once

// The Hopper packed product: a persistent grid in which one thread feeds tokens to a ring through
// the copy engine. Two warpgroups take 64 rows of weights each, as wgmma's operand in registers,
// and decode a tile while the tensor cores multiply the one before.

#include "kernels/device/cuda/hopper.cuh"
#include "kernels/linear/cuda/packed.cuh"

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

/// The pieces of work, each kStrips strips for kTokens tokens. The grid sweeps the weights for one
/// band of tokens at a time, which stays in L2.
template <int32_t kTokens>
struct Pieces {
  static constexpr int32_t kBand = 2048 / kTokens;
  int32_t down;
  int32_t across;

  __device__ Pieces(const Matrix& weight, int32_t live)
      : down(divide_up(live, kTokens)), across(divide_up(strips_of(weight), kStrips)) {}

  __device__ int32_t count() const { return down * across; }
  /// Its first token and its first strip.
  __device__ int2 corner(int32_t piece) const {
    const int32_t first = piece / (kBand * across) * kBand;
    const int32_t height = min(kBand, down - first);
    const int32_t within = piece - first * across;
    return {(first + within % height) * kTokens, within / height * kStrips};
  }
};

/// Tiles go in pairs. The copy engine gives zeros for one past the end.
__device__ inline int32_t paired_tiles(const Product& product) {
  return round_up(product.packed.layout.tiles, 2);
}

template <int32_t kTokens>
__device__ void feed(const Product& product, Shared<kTokens>& shared, int32_t live) {
  const Pieces<kTokens> pieces(product.packed.args.weight, live);
  RingPosition<Shared<kTokens>::kStages> ring;
  for (int32_t piece = blockIdx.x; piece < pieces.count(); piece += gridDim.x) {
    const int32_t first_token = pieces.corner(piece).x;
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
__device__ void multiply(const Product& whole, Shared<kTokens>& shared, int32_t live) {
  const PackedProduct& product = whole.packed;
  const Pieces<kTokens> pieces(product.args.weight, live);
  const auto release = [&](int32_t stage) {
    if (lane_index() == 0) shared.emptied[stage].arrive();
  };
  LaneTile<kEncoding> packed[2];
  const uint32_t* words = nullptr;
  const auto begin = [&](int32_t piece) {
    words = product.strip(pieces.corner(piece).y + warp_index());
    product.load(packed[0], words, 0);
    product.load(packed[1], words, 1);
  };

  RingPosition<Shared<kTokens>::kStages> ring;
  float sums[kTokens / 8][4] = {};
  int32_t piece = blockIdx.x;
  if (piece < pieces.count()) begin(piece);
  while (piece < pieces.count()) {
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
    const int2 corner = pieces.corner(piece);
    // The next piece's first weights arrive while these outputs leave.
    piece += gridDim.x;
    if (piece < pieces.count()) begin(piece);
    store_strip(product.args, sums, shared.patches[warp_index()], corner.y + warp_index(), corner.x,
                live - corner.x);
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
  const int32_t live = *product.packed.args.rows.live;

  // The widest blocks need more than an even share of the registers for their sums.
  constexpr bool kMovesRegisters = kTokens == 256;
  if (threadIdx.x >= kStrips * kWarp) {
    if constexpr (kMovesRegisters) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x % kWarpgroup == 0) feed(product, shared, live);
  } else {
    if constexpr (kMovesRegisters) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    multiply<kEncoding>(product, shared, live);
  }
#endif
}

}  // namespace reprise::cuda::packed_hopper
