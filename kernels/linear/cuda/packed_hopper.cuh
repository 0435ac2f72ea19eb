#pragma once

// The Hopper packed product: a persistent grid in which one warp feeds tokens to a ring through
// the copy engine. Up to three warpgroups take 64 rows of weights each, as wgmma's operand in
// registers, and decode a tile while the tensor cores multiply the one before.

#include "kernels/device/cuda/hopper.cuh"
#include "kernels/linear/cuda/packed_turn.cuh"
#include "kernels/linear/cuda/sweep.cuh"

namespace reprise::cuda::packed_hopper {

/// Warpgroups that multiply. Their sums take most of the registers.
constexpr int32_t most_groups(int32_t tokens) { return tokens == 256 ? 2 : 3; }

template <int32_t kTokens>
struct Shared {
  static constexpr int32_t kStages = kTokens == 256 ? 6 : kTokens == 128 ? 8 : 12;

  Tile<kTokens, kTileColumns> ring[kStages];
  union {
    TurnScales scales;
    Patch patch;
  } warps[4 * most_groups(kTokens)];
  Barrier filled[kStages];
  Barrier emptied[kStages];
};

struct Product {
  CUtensorMap x;
  PackedProduct packed;
  /// One for each warp that multiplies.
  int32_t strips;

  /// Tiles go in pairs. The copy engine gives zeros for one past the end.
  __device__ int32_t tiles() const { return round_up(packed.layout.tiles, 2); }
};

template <int32_t kTokens>
__device__ void feed(const Product& product, Shared<kTokens>& shared, Sweep<kTokens> pieces) {
  RingPosition<Shared<kTokens>::kStages> ring;
  for (Piece piece; pieces.take(piece);) {
    const int32_t first_token = piece.block.first_token;
#pragma unroll 1
    for (int32_t tile = 0; tile < product.tiles(); ++tile, ring.advance()) {
      Barrier& filled = shared.filled[ring.stage];
      shared.emptied[ring.stage].await(ring.parity ^ 1);
      if (!is_elected()) continue;
      filled.arrive_expecting(sizeof(shared.ring[0]));
      load_box(&shared.ring[ring.stage], product.x, tile * kTileColumns, first_token, filled);
    }
    __syncwarp();
  }
}

template <WeightEncoding kEncoding, int32_t kTokens>
__device__ void multiply(const Product& whole, Shared<kTokens>& shared, Sweep<kTokens> pieces) {
  const PackedProduct& product = whole.packed;
  const StripLayout& layout = product.layout;
  auto& own = shared.warps[warp_index()];
  const auto release = [&](int32_t stage) {
    if (lane_index() == 0) shared.emptied[stage].arrive();
  };
  const auto strip_of = [](const Piece& piece) {
    return piece.first_row / kStripRows + warp_index();
  };
  Piece piece;
  if (!pieces.take(piece)) return;
  const uint32_t* words = product.strip(piece.block.weights, strip_of(piece));
  Turn<kEncoding> packed;
  packed.load(layout, words, 0);
  product.prefetch_scales(words);

  RingPosition<Shared<kTokens>::kStages> ring;
  const int32_t turns = divide_up(layout.tiles, kTurnTiles);
  float sums[kTokens / 8][4] = {};
  for (bool has_next = true; has_next;) {
    Piece next;
    has_next = pieces.take(next);
    const uint32_t* next_words =
        has_next ? product.strip(next.block.weights, strip_of(next)) : words;
    product.prefetch_scales(next_words);
    int32_t previous = 0;
    Left weights[2][kTileSteps];
#pragma unroll 1
    for (int32_t turn = 0; turn < turns; ++turn) {
      // Whatever has been decoded makes room for the next turn, which may be the next piece's.
      const int32_t coming = turn + 1 < turns ? turn + 1 : 0;
      const uint32_t* source = coming == 0 ? next_words : words;
      __builtin_assume(__isGlobal(source));
      packed.share_scales(own.scales);
      packed.load_scales(layout, source, coming);
#pragma unroll
      for (int32_t tile = 0; tile < kTurnTiles; ++tile, ring.advance()) {
        if (tile == 2 && turn * kTurnTiles + tile == whole.tiles()) {
          packed.load_codes(layout, source, coming, 2);
          packed.load_codes(layout, source, coming, 3);
          break;
        }
        // Only the products of the tile before are in flight, and they read the other operands.
        packed.decode(own.scales, tile, weights[tile % 2]);
        pin(weights[tile % 2]);
        packed.load_codes(layout, source, coming, tile);
        shared.filled[ring.stage].await(ring.parity);
        begin_products();
#pragma unroll
        for (int32_t step = 0; step < kTileSteps; ++step) {
          multiply_async(sums, weights[tile % 2][step],
                         describe(shared.ring[ring.stage], step * 16), turn + tile + step > 0);
        }
        commit_products();
        await_products<1>();
        if (turn + tile > 0) release(previous);
        previous = ring.stage;
      }
    }
    await_products<0>();
    pin(sums);
    release(previous);
    // Beside the next turn's codes of over 4 bits, slabs would spill registers in the loop above.
    constexpr bool kTakesSlabs =
        form_of(kEncoding).codes.has_codebook() || sizeof(LaneCodes<kEncoding>) <= sizeof(uint4);
    store_strip<Activations::kBf16, kTakesSlabs>(product.args, sums, own.patch, strip_of(piece),
                                                 piece.block);
    piece = next;
    words = next_words;
  }
}

template <WeightEncoding kEncoding, int32_t kTokens>
__global__ __launch_bounds__((most_groups(kTokens) + 1) * kWarpgroup, 1) void linear(
    [[maybe_unused]] const __grid_constant__ Product product) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  const PackedProduct& packed = product.packed;
  auto& shared = shared_memory<Shared<kTokens>>();
  const int32_t warp = uniform(warp_index());
  if (threadIdx.x < Shared<kTokens>::kStages) {
    shared.filled[threadIdx.x].init(1);
    shared.emptied[threadIdx.x].init(product.strips);
  }
  share_codebook<kEncoding>();
  __syncthreads();
  await_inputs();
  const Sweep<kTokens> pieces(packed.args, product.strips * kStripRows);

  if (warp >= product.strips) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (warp == product.strips) feed(product, shared, pieces);
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kTokens == 256 ? 232 : 152));
    multiply<kEncoding>(product, shared, pieces);
  }
#endif
}

}  // namespace reprise::cuda::packed_hopper
