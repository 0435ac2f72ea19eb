#pragma once

// The Hopper product: a persistent grid in which one thread feeds a ring of stages through the
// copy engine, and each other warpgroup multiplies 64 tokens by the block's weights.

#include <algorithm>
#include <numeric>

#include "kernels/device/cuda/hopper.cuh"
#include "kernels/linear/cuda/sweep.cuh"
#include "kernels/linear/linear.h"

namespace reprise::cuda::hopper {

inline constexpr int32_t kGroupTokens = 64;
/// A weight tile as the copy engine sees it, whose boxes are at most 256 elements wide.
inline constexpr int32_t kTileWords = sizeof(WeightTile) / sizeof(uint64_t);

template <int32_t Groups, int32_t Outputs>
struct Blocking {
  static constexpr int32_t kGroups = Groups;
  static constexpr int32_t kTokens = Groups * kGroupTokens;
  static constexpr int32_t kOutputs = Outputs;
  static constexpr int32_t kThreads = (Groups + 1) * kWarpgroup;
  static constexpr int32_t kStageBytes = (kTokens + Outputs) * kTileColumns * sizeof(Bf16);
  static constexpr int32_t kStages = std::min(200 * 1024 / kStageBytes, 12);
  using Pieces = Sweep<kTokens>;

  struct Stage {
    Tile<kGroupTokens, kTileColumns> x[Groups];
    Tile<Outputs, kTileColumns> weights;
  };
  struct Shared {
    Stage ring[kStages];
    /// Where each warp turns fragments into whole rows.
    Tile<16, 64> rows[Groups * 4];
    Barrier filled[kStages];
    Barrier emptied[kStages];
  };
};

struct Product {
  CUtensorMap x;
  /// Its box is a block's share of the weights.
  CUtensorMap weights;
  LinearArgs args;
  /// See Sweep.
  int32_t cluster;
  /// The rows of a stage past these keep what they had, which reaches only sums that nobody stores.
  int32_t box_tokens;
};

template <typename B>
__device__ void feed(const Product& product, typename B::Shared& shared,
                     typename B::Pieces pieces) {
  const int32_t share = blockIdx.x % product.cluster * (B::kOutputs / 2);
  const int32_t steps = tiles_per_strip(product.args.weight);
  RingPosition<B::kStages> ring;
  for (Piece piece; pieces.take(piece);) {
    const int32_t strip = (piece.first_row + share) / kStripRows;
    const int32_t group = on_group_axis(product.args, piece);
    for (int32_t step = 0; step < steps; ++step, ring.advance()) {
      typename B::Stage& stage = shared.ring[ring.stage];
      Barrier& filled = shared.filled[ring.stage];
      shared.emptied[ring.stage].await(ring.parity ^ 1);
      if (!is_elected()) continue;
      filled.arrive_expecting((product.box_tokens + B::kOutputs) * kTileColumns * sizeof(Bf16));
      load_box(stage.x, product.x, step * kTileColumns, piece.block.first_token, filled);
      Bf16* weights = stage.weights.elements + share * kTileColumns;
      if (product.cluster == 1) {
        load_box(weights, product.weights, {step * kTileWords, strip, group}, filled);
      } else {
        load_box_for_pair(weights, product.weights, {step * kTileWords, strip, group}, filled);
      }
    }
    __syncwarp();
  }
}

/// Writes a warp's 16 tokens × `kWidth` columns. `pair(part, half)` gives a lane's two values of an
/// 8 × 8 part.
template <int32_t kWidth, typename Pair>
__device__ void store_rows(Rows<Bf16> y, Tile<16, 64>& rows, int32_t first_token, int32_t live,
                           int32_t first_column, const Pair& pair) {
  constexpr int32_t kAtOnce = std::gcd(kWidth, 64);
  constexpr int32_t kRowVectors = kAtOnce / kVector;
#pragma unroll
  for (int32_t base = 0; base < kWidth; base += kAtOnce) {
#pragma unroll
    for (int32_t i = 0; i < 2 * kRowVectors; ++i) {
      Bf16* to = rows.at(fragment_row() + i % 2 * 8, i / 2 * 8 + fragment_column());
      *reinterpret_cast<uint32_t*>(to) = pair(base / 8 + i / 2, i % 2);
    }
    __syncwarp();
#pragma unroll
    for (int32_t first = 0; first < 16; first += kWarp / kRowVectors) {
      const int32_t row = first + lane_index() / kRowVectors;
      const int32_t column = lane_index() % kRowVectors * kVector;
      const int32_t room = y.width - (first_column + base + column);
      if (first_token + row >= live) continue;
      Bf16* to = y[first_token + row] + first_column + base + column;
      if (room >= kVector) {
        copy_vector(to, rows.at(row, column));
      } else {
#pragma unroll 1
        for (int32_t i = 0; i < room; ++i) to[i] = rows.at(row, column)[i];
      }
    }
    __syncwarp();
  }
}

template <int32_t kParts>
__device__ void store(const LinearArgs& args, float (&sums)[kParts][4], Tile<16, 64>& rows,
                      int32_t first_token, int32_t live, int32_t first_row) {
  const int32_t own_row = first_row + fragment_column();
  if (args.bias != nullptr) {
#pragma unroll
    for (int32_t i = 0; i < kParts * 4; ++i) {
      sums[i / 4][i % 4] += args.bias[min(own_row + i / 4 * 8 + i % 2, args.weight.rows - 1)];
    }
  }
  if (args.weight.gated) {
    store_rows<kParts * 4>(
        args.y, rows, first_token, live, first_row / 2, [&](int32_t part, int32_t half) {
          const float* gate = sums[2 * part] + 2 * half;
          const float* up = sums[2 * part + 1] + 2 * half;
          return pack(gated_output(gate[0], up[0]), gated_output(gate[1], up[1]));
        });
  } else if (args.y) {
    store_rows<kParts * 8>(args.y, rows, first_token, live, first_row,
                           [&](int32_t part, int32_t half) {
                             return pack(sums[part][2 * half], sums[part][2 * half + 1]);
                           });
  } else {
#pragma unroll
    for (int32_t i = 0; i < kParts * 4; ++i) {
      const int32_t token = first_token + fragment_row() + i % 4 / 2 * 8;
      const int32_t row = own_row + i / 4 * 8 + i % 2;
      if (token < live && row < args.weight.rows) args.y_fp32[token][row] = sums[i / 4][i % 4];
    }
  }
}

template <typename B>
__device__ void multiply(const Product& product, typename B::Shared& shared,
                         typename B::Pieces pieces) {
  const int32_t group = threadIdx.x / kWarpgroup;
  const int32_t steps = tiles_per_strip(product.args.weight);
  const auto release = [&](int32_t stage) {
    const int32_t thread = threadIdx.x % kWarpgroup;
    if (product.cluster == 1 && thread == 0) shared.emptied[stage].arrive();
    if (product.cluster == 2 && thread < 2) shared.emptied[stage].arrive_in(thread);
  };
  RingPosition<B::kStages> ring;
  float sums[B::kOutputs / 8][4] = {};
  for (Piece piece; pieces.take(piece);) {
    int32_t previous = 0;
    for (int32_t step = 0; step < steps; ++step, ring.advance()) {
      const typename B::Stage& stage = shared.ring[ring.stage];
      shared.filled[ring.stage].await(ring.parity);
      begin_products();
#pragma unroll
      for (int32_t column = 0; column < kTileColumns; column += 16) {
        multiply_async(sums, describe(stage.x[group], column), describe(stage.weights, column),
                       step > 0 || column > 0);
      }
      commit_products();
      await_products<1>();
      if (step > 0) release(previous);
      previous = ring.stage;
    }
    await_products<0>();
    pin(sums);
    release(previous);
    store(product.args, sums, shared.rows[warp_index()],
          piece.block.first_token + warp_index() * 16, piece.block.end, piece.first_row);
  }
}

template <typename B>
__global__ __launch_bounds__(B::kThreads, 1) void linear(
    [[maybe_unused]] const __grid_constant__ Product product) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  auto& shared = shared_memory<typename B::Shared>();
  if (threadIdx.x < B::kStages) {
    shared.filled[threadIdx.x].init(1);
    shared.emptied[threadIdx.x].init(B::kGroups * product.cluster);
  }
  __syncthreads();
  if (product.cluster > 1) sync_cluster();
  await_inputs();
  const typename B::Pieces pieces(product.args, B::kOutputs, product.cluster);

  // The widest blocks need more than an even share of the registers for their sums.
  constexpr bool kMovesRegisters = B::kOutputs >= 192;
  if (threadIdx.x >= B::kGroups * kWarpgroup) {
    if constexpr (kMovesRegisters) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (uniform(warp_index()) == B::kGroups * 4) feed<B>(product, shared, pieces);
  } else {
    if constexpr (kMovesRegisters) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    multiply<B>(product, shared, pieces);
  }
  // A block's barriers must stay until its twin has arrived at them.
  if (product.cluster > 1) sync_cluster();
#endif
}

}  // namespace reprise::cuda::hopper
