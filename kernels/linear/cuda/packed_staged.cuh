#pragma once

// The Hopper packed product for tens or hundreds of tokens.
//
// An output's sums may not be split, but its weights can be decoded by any number of warps. So most
// of a block's warps only decode, side by side along their strips, into a ring of bf16 tiles. One
// or two warpgroups multiply 64 tokens each by those, as they would by plain weights, and so a
// block may have as few as 32 rows.
//
// Decoding does not depend on the blocking, nor multiplying on the encoding. One kernel chooses
// both at run time, and has the code for each just once.

#include "kernels/linear/cuda/packed_turn.cuh"
#include "kernels/linear/linear_hopper.cuh"

namespace reprise::cuda::staged {

using hopper::kGroupTokens;

inline constexpr int32_t kWarps = 16;
inline constexpr int32_t kRingStrips = 60;
inline constexpr int32_t kTokenStages = 8;

struct Shared {
  /// Stages of as many tiles as the block has strips.
  alignas(1024) WeightTile weights[kRingStrips];
  /// Dealt evenly to the warpgroups that multiply.
  Tile<kGroupTokens, kTileColumns> x[kTokenStages];
  union {
    Tile<16, 64> rows;
    TurnScales scales;
  } warps[kWarps];
  Barrier filled[kRingStrips / 2];
  Barrier emptied[kRingStrips / 2];
  Barrier landed[kTokenStages];
};

struct Blocking {
  /// Warpgroups that multiply.
  int32_t groups;
  /// It divides the number of the other warps.
  int32_t strips;

  REPRISE_ANYWHERE int32_t tokens() const { return groups * kGroupTokens; }
  REPRISE_ANYWHERE int32_t decoders() const { return kWarps - 4 * groups; }
  REPRISE_ANYWHERE int32_t stages() const { return kRingStrips / strips; }
};

struct Product {
  CUtensorMap x;
  PackedProduct packed;
  /// The first encoding of the matrix's form.
  WeightEncoding form;
  Blocking blocking;
  /// The pieces cover the rows' capacity, so that decoding need not wait for the live count.
  int32_t token_blocks;
  int32_t pieces;

  /// A piece has whole turns. The copy engine gives zeros for the tokens' columns past the end.
  __device__ int32_t turns() const { return divide_up(packed.layout.tiles, kTurnTiles); }
  __device__ int32_t first_strip(int32_t piece) const {
    return piece / token_blocks * blocking.strips;
  }
  __device__ const uint32_t* strip(int32_t index) const {
    return packed.strip(packed.args.weight.data, index);
  }
  __device__ int32_t first_token(int32_t piece) const {
    return piece % token_blocks * blocking.tokens();
  }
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

/// Walks along the steps of a block's pieces, one piece after another.
struct Cursor {
  int32_t piece = static_cast<int32_t>(blockIdx.x);
  int32_t step = 0;

  __device__ void advance(int32_t count, int32_t steps) {
    for (step += count; step >= steps; step -= steps) piece += gridDim.x;
  }
};

/// The warps that have one strip take its turns in rotation. The ring holds a turn of each, so a
/// warp is never two phases ahead of a barrier.
template <WeightEncoding kEncoding>
__device__ void decode_turns(const Product& product, Shared& shared, int32_t decoder) {
  const Blocking& blocking = product.blocking;
  const int32_t strip = decoder % blocking.strips;
  const int32_t rotation = blocking.decoders() / blocking.strips;
  const int32_t stages = blocking.stages();
  TurnScales& scales = shared.warps[warp_index()].scales;
  Cursor at;
  at.advance(decoder / blocking.strips, product.turns());
  Position ring{decoder / blocking.strips * kTurnTiles};

  Turn<kEncoding> coming;
  const auto load = [&] {
    if (at.piece >= product.pieces) return;
    coming.load(product.packed.layout, product.strip(product.first_strip(at.piece) + strip),
                at.step);
  };
  load();
#pragma unroll 1
  while (at.piece < product.pieces) {
    const Turn<kEncoding> packed = coming;
    at.advance(rotation, product.turns());
    load();
    packed.share_scales(scales);
#pragma unroll
    for (int32_t tile = 0; tile < kTurnTiles; ++tile, ring.advance(1, stages)) {
      Left weights[kTileSteps];
      packed.decode(scales, tile, weights);
      shared.emptied[ring.stage].await(ring.parity ^ 1);
      WeightTile& to = shared.weights[ring.stage * blocking.strips + strip];
#pragma unroll
      for (int32_t step = 0; step < kTileSteps; ++step) store_left(to, 0, step * 16, weights[step]);
      publish_writes();
      __syncwarp();
      if (lane_index() == 0) shared.filled[ring.stage].arrive();
    }
    ring.advance((rotation - 1) * kTurnTiles, stages);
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

/// A warpgroup feeds itself with tokens, since one more warp would cost all of them registers.
template <int32_t kStrips>
__device__ void multiply(const Product& product, Shared& shared, int32_t group, int32_t live) {
  using Weights = Tile<kStrips * kStripRows, kTileColumns>;
  const LinearArgs& args = product.packed.args;
  const int32_t tiles = product.turns() * kTurnTiles;
  const int32_t token_stages = kTokenStages / product.blocking.groups;
  const int32_t own_stages = group * token_stages;
  const bool feeds = threadIdx.x % kWarpgroup == 0;
  Cursor fed;
  const auto feed = [&](int32_t stage) {
    if (feeds && fed.piece < product.pieces) {
      Barrier& landed = shared.landed[own_stages + stage];
      landed.arrive_expecting(sizeof(shared.x[0]));
      load_box(&shared.x[own_stages + stage], product.x, fed.step * kTileColumns,
               product.first_token(fed.piece) + group * kGroupTokens, landed);
    }
    fed.advance(1, tiles);
  };
#pragma unroll 1
  for (int32_t stage = 0; stage < token_stages; ++stage) feed(stage);

  Position weight_ring;
  Position token_ring;
  int2 previous = {};
  const auto release = [&] {
    if (lane_index() == 0) shared.emptied[previous.x].arrive();
    feed(previous.y);
  };
  float sums[2 * kStrips][4] = {};
#pragma unroll 1
  for (int32_t piece = blockIdx.x; piece < product.pieces; piece += gridDim.x) {
#pragma unroll 1
    for (int32_t tile = 0; tile < tiles; ++tile) {
      const auto& weights = reinterpret_cast<const Weights*>(shared.weights)[weight_ring.stage];
      const auto& x = shared.x[own_stages + token_ring.stage];
      shared.landed[own_stages + token_ring.stage].await(token_ring.parity);
      shared.filled[weight_ring.stage].await(weight_ring.parity);
      begin_products();
#pragma unroll
      for (int32_t column = 0; column < kTileColumns; column += 16)
        multiply_async(sums, describe(x, column), describe(weights, column), tile + column > 0);
      commit_products();
      await_products<1>();
      if (tile > 0) release();
      previous = {weight_ring.stage, token_ring.stage};
      weight_ring.advance(1, kRingStrips / kStrips);
      token_ring.advance(1, token_stages);
    }
    await_products<0>();
    pin(sums);
    release();
    const int32_t first_token = product.first_token(piece) + warp_index() * 16;
    const int32_t first_row = product.first_strip(piece) * kStripRows;
    if (args.y_holds != LinearArgs::Held::kNothing)
      gate_with_held(args, sums, first_token, live, first_row);
    hopper::store(args, sums, shared.warps[warp_index()].rows, first_token, live, first_row);
  }
}

static __global__ __launch_bounds__(kWarps* kWarp, 1) void linear(
    [[maybe_unused]] const __grid_constant__ Product product) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  auto& shared = shared_memory<Shared>();
  const Blocking& blocking = product.blocking;
  if (threadIdx.x < kRingStrips / 2) {
    shared.filled[threadIdx.x].init(blocking.strips);
    shared.emptied[threadIdx.x].init(4 * blocking.groups);
  }
  if (threadIdx.x < kTokenStages) shared.landed[threadIdx.x].init(1);
  __syncthreads();
  const int32_t warp = uniform(warp_index());
  if (warp >= 4 * blocking.groups) {
    let_next_start();
    return decode(product, shared, warp - 4 * blocking.groups);
  }
  if (threadIdx.x < blocking.strips) {
    prefetch_start(product.strip(product.first_strip(blockIdx.x) + threadIdx.x),
                   product.packed.layout.band_words * sizeof(uint32_t), blocking.strips);
  }
  await_inputs();
  const int32_t live = *product.packed.args.rows.live;
  switch (blocking.strips) {
    case 2:
      return multiply<2>(product, shared, warp / 4, live);
    case 4:
      return multiply<4>(product, shared, warp / 4, live);
    case 6:
      return multiply<6>(product, shared, warp / 4, live);
    case 8:
      return multiply<8>(product, shared, warp / 4, live);
    default:
      return multiply<12>(product, shared, warp / 4, live);
  }
#endif
}

}  // namespace reprise::cuda::staged
