#pragma once

// The Hopper packed product for tens of tokens and a matrix of few rows.
//
// An output's sums may not be split, but its weights can be decoded by any number of warps. So most
// of a block's warps only decode, side by side along their strips, into a ring of bf16 turns. One
// warpgroup multiplies 64 tokens by those, as it would by plain weights, and so a block may have as
// few as 32 rows.
//
// Decoding does not depend on the strips, nor multiplying on the encoding. One kernel chooses both
// at run time, and has the code for each just once.

#include "kernels/linear/cuda/packed_turn.cuh"
#include "kernels/linear/linear_hopper.cuh"

namespace reprise::cuda::staged {

inline constexpr int32_t kTokens = hopper::kGroupTokens;
inline constexpr int32_t kDecoders = 8;
/// Those that multiply, the decoders, and one warp that feeds the tokens.
inline constexpr int32_t kThreads = kWarpgroup + (kDecoders + 1) * kWarp;
/// The ring holds this many turns of single strips.
inline constexpr int32_t kRingStrips = 12;
inline constexpr int32_t kTokenStages = 3;

struct Shared {
  /// By stage, by tile and by strip.
  alignas(1024) WeightTile weights[kRingStrips * kTurnTiles];
  Tile<kTokens, kTileColumns> x[kTokenStages][kTurnTiles];
  Tile<16, 64> rows[4];
  TurnScales scales[kDecoders];
  Barrier filled[kRingStrips / 2];
  Barrier emptied[kRingStrips / 2];
  Barrier landed[kTokenStages];
  Barrier used[kTokenStages];
};

static_assert(sizeof(Shared) + sizeof(SharedCodebook) <= kHopperSharedBytes);

struct Product {
  CUtensorMap x;
  /// The rows of a stage past these keep what they had, which reaches only sums that nobody stores.
  int32_t box_tokens;
  PackedProduct packed;
  /// The first encoding of the matrix's form.
  WeightEncoding form;
  Codebook codebook;
  /// Of a piece: 2 or 4.
  int32_t strips;
  /// The pieces cover the rows' capacity, so that decoding need not wait for the live count.
  int32_t token_blocks;
  int32_t pieces;

  /// A piece has whole turns. The copy engine gives zeros for the tokens' columns past the end.
  __device__ int32_t turns() const { return divide_up(packed.layout.tiles, kTurnTiles); }
  __device__ int32_t first_strip(int32_t piece) const { return piece / token_blocks * strips; }
  __device__ int32_t first_token(int32_t piece) const { return piece % token_blocks * kTokens; }
};

/// Walks round a ring whose length is known only at run time.
struct Position {
  int32_t stage = 0;
  uint32_t parity = 0;

  /// By at most a whole round.
  __device__ void advance(int32_t count, int32_t stages) {
    stage += count;
    if (stage < stages) return;
    stage -= stages;
    parity ^= 1;
  }
};

/// Walks along the turns of a block's pieces, one piece after another.
struct Cursor {
  int32_t piece = static_cast<int32_t>(blockIdx.x);
  int32_t turn = 0;

  __device__ void advance(int32_t count, int32_t turns) {
    for (turn += count; turn >= turns; turn -= turns) piece += gridDim.x;
  }
};

/// The warps that have one strip take its turns in rotation. The ring holds a turn of each, so a
/// warp is never two phases ahead of a barrier.
template <WeightEncoding kEncoding>
__device__ void decode_turns(const Product& product, Shared& shared, int32_t decoder) {
  const StripLayout& layout = product.packed.layout;
  const int32_t strip = decoder % product.strips;
  const int32_t rotation = kDecoders / product.strips;
  const int32_t stages = kRingStrips / product.strips;
  Cursor at;
  at.advance(decoder / product.strips, product.turns());
  Position ring{decoder / product.strips};

  Turn<kEncoding> coming;
  const auto load = [&] {
    if (at.piece >= product.pieces) return;
    const uint32_t* words = product.packed.strip(product.packed.args.weight.data,
                                                 product.first_strip(at.piece) + strip);
    coming.load(layout, words, at.turn);
    if (at.turn == 0) product.packed.prefetch_scales(words);
  };
  load();
#pragma unroll 1
  for (; at.piece < product.pieces; ring.advance(rotation, stages)) {
    const Turn<kEncoding> packed = coming;
    at.advance(rotation, product.turns());
    load();
    packed.share_scales(shared.scales[decoder]);
    shared.emptied[ring.stage].await(ring.parity ^ 1);
#pragma unroll
    for (int32_t tile = 0; tile < kTurnTiles; ++tile) {
      Left weights[kTileSteps];
      packed.decode(shared.scales[decoder], tile, weights);
      WeightTile& to = shared.weights[(ring.stage * kTurnTiles + tile) * product.strips + strip];
#pragma unroll
      for (int32_t step = 0; step < kTileSteps; ++step) store_left(to, 0, step * 16, weights[step]);
    }
    publish_writes();
    __syncwarp();
    if (lane_index() == 0) shared.filled[ring.stage].arrive();
  }
}

template <int32_t kIndex = 1>
__device__ void decode(const Product& product, Shared& shared, int32_t decoder) {
  constexpr auto kEncoding = static_cast<WeightEncoding>(kIndex);
  if constexpr (first_of_form(kEncoding) == kEncoding) {
    if (product.form == kEncoding) return decode_turns<kEncoding>(product, shared, decoder);
  }
  if constexpr (kIndex + 1 < kWeightEncodingNames.size())
    decode<kIndex + 1>(product, shared, decoder);
}

/// Gates a warp's sums with the half that y holds.
template <int32_t kParts>
__device__ void gate_with_held(const LinearArgs& args, float (&sums)[kParts][4],
                               int32_t first_token, int32_t live, int32_t first_row) {
  const bool is_gate = args.y_holds == LinearArgs::Held::kGate;
#pragma unroll
  for (int32_t i = 0; i < 2 * kParts; ++i) {
    const int32_t token = first_token + fragment_row() + i % 2 * 8;
    const int32_t row = first_row + i / 2 * 8 + fragment_column();
    if (token >= live || row >= args.y.width) continue;
    const float2 held = unpack(*reinterpret_cast<const uint32_t*>(args.y[token] + row));
    float* own = sums[i / 2] + i % 2 * 2;
    own[0] = gated_output(is_gate ? held.x : own[0], is_gate ? own[0] : held.x);
    own[1] = gated_output(is_gate ? held.y : own[1], is_gate ? own[1] : held.y);
  }
}

__device__ inline void feed(const Product& product, Shared& shared) {
  RingPosition<kTokenStages> ring;
#pragma unroll 1
  for (Cursor at; at.piece < product.pieces; at.advance(1, product.turns()), ring.advance()) {
    shared.used[ring.stage].await(ring.parity ^ 1);
    if (!is_elected()) continue;
    Barrier& landed = shared.landed[ring.stage];
    landed.arrive_expecting(product.box_tokens * kTurnColumns * sizeof(Bf16));
#pragma unroll
    for (int32_t tile = 0; tile < kTurnTiles; ++tile) {
      load_box(&shared.x[ring.stage][tile], product.x, (at.turn * kTurnTiles + tile) * kTileColumns,
               product.first_token(at.piece), landed);
    }
  }
}

template <int32_t kStrips>
__device__ void multiply(const Product& product, Shared& shared) {
  using Weights = Tile<kStrips * kStripRows, kTileColumns>[kTurnTiles];
  const LinearArgs& args = product.packed.args;
  const int32_t live = *args.rows.live;
  RingPosition<kRingStrips / kStrips> weight_ring;
  RingPosition<kTokenStages> token_ring;
  float sums[2 * kStrips][4] = {};
#pragma unroll 1
  for (int32_t piece = blockIdx.x; piece < product.pieces; piece += gridDim.x) {
    int2 previous = {};
    const auto release = [&] {
      if (lane_index() != 0) return;
      shared.emptied[previous.x].arrive();
      shared.used[previous.y].arrive();
    };
#pragma unroll 1
    for (int32_t turn = 0; turn < product.turns(); ++turn) {
      const Weights& weights = reinterpret_cast<const Weights*>(shared.weights)[weight_ring.stage];
      const auto& x = shared.x[token_ring.stage];
      shared.landed[token_ring.stage].await(token_ring.parity);
      shared.filled[weight_ring.stage].await(weight_ring.parity);
      begin_products();
#pragma unroll
      for (int32_t step = 0; step < kTurnTiles * kTileSteps; ++step) {
        const int32_t tile = step / kTileSteps;
        const int32_t column = step % kTileSteps * 16;
        multiply_async(sums, describe(x[tile], column), describe(weights[tile], column),
                       turn + step > 0);
        // The turn before is released as soon as this one has work in flight.
        if (step + 1 != kTileSteps) continue;
        commit_products();
        await_products<1>();
        if (turn > 0) release();
      }
      commit_products();
      previous = {weight_ring.stage, token_ring.stage};
      weight_ring.advance();
      token_ring.advance();
    }
    await_products<0>();
    pin(sums);
    release();
    const int32_t first_token = product.first_token(piece) + warp_index() * 16;
    const int32_t first_row = product.first_strip(piece) * kStripRows;
    if (args.y_holds != LinearArgs::Held::kNothing)
      gate_with_held(args, sums, first_token, live, first_row);
    hopper::store(args, sums, shared.rows[warp_index()], first_token, live, first_row);
  }
}

static __global__ __launch_bounds__(kThreads, 1) void linear(
    [[maybe_unused]] const __grid_constant__ Product product) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  auto& shared = shared_memory<Shared>();
  if (threadIdx.x < kRingStrips / 2) {
    shared.filled[threadIdx.x].init(product.strips);
    shared.emptied[threadIdx.x].init(4);
  }
  if (threadIdx.x < kTokenStages) {
    shared.landed[threadIdx.x].init(1);
    shared.used[threadIdx.x].init(4);
  }
  share_codebook(product.codebook);
  __syncthreads();
  const int32_t warp = uniform(warp_index());
  if (warp >= 4 && warp < 4 + kDecoders) {
    let_next_start();
    return decode(product, shared, warp - 4);
  }
  await_inputs();
  if (warp >= 4) return feed(product, shared);
  if (product.strips == 2) return multiply<2>(product, shared);
  multiply<4>(product, shared);
#endif
}

}  // namespace reprise::cuda::staged
