// The portable product. Weights are the left operand, so that a step of 8 tokens wastes nothing.

#include <algorithm>

#include "kernels/linear/cuda/share.cuh"
#include "kernels/linear/linear.h"
#include "kernels/linear/linear_cuda.h"
#include "kernels/linear/matrix_cuda.cuh"
#include "kernels/support/error.h"

namespace reprise::cuda {
namespace {

/// A block computes `Strips` strips for `Tokens` tokens, `Depth` tiles of columns at a time. Its
/// first StripWarps × TokenWarps warps multiply, and all of them load.
template <int32_t Strips, int32_t Tokens, int32_t Depth, int32_t Stages, int32_t StripWarps,
          int32_t TokenWarps = 1>
struct Blocking {
  static constexpr int32_t kStrips = Strips;
  static constexpr int32_t kTokens = Tokens;
  static constexpr int32_t kDepth = Depth;
  static constexpr int32_t kStages = Stages;
  static constexpr int32_t kStripWarps = StripWarps;
  static constexpr int32_t kWorkingWarps = StripWarps * TokenWarps;
  static constexpr int32_t kThreads = std::max(kWorkingWarps, 4) * kWarp;
  static constexpr int32_t kWarpStrips = Strips / StripWarps;
  static constexpr int32_t kWarpTokens = Tokens / TokenWarps;

  struct Stage {
    WeightTile weights[Strips][Depth];
    Tile<Tokens, Depth * kTileColumns> x;
  };
  using Ring = Stage[Stages];
  using Sums = float[kWarpStrips][kWarpTokens / 8][4];
};

template <typename B>
__device__ void load_weights(typename B::Stage& stage, const Matrix& matrix, int32_t first_strip,
                             int32_t first_tile) {
  constexpr int32_t kTileElements = kStripRows * kTileColumns;
  const int32_t tiles_left = tiles_per_strip(matrix) - first_tile;
#pragma unroll
  for (int32_t strip = 0; strip < B::kStrips; ++strip) {
    const Bf16* from = strip_at(matrix, first_strip + strip)[first_tile].elements;
    Bf16* to = stage.weights[strip][0].elements;
#pragma unroll
    for (int32_t base = 0; base < B::kDepth * kTileElements; base += B::kThreads * kVector) {
      const int32_t at = base + threadIdx.x * kVector;
      if (at >= B::kDepth * kTileElements) break;
      copy_async(to + at, from + at,
                 first_strip + strip < strips_of(matrix) && at / kTileElements < tiles_left);
    }
  }
}

template <typename B>
__device__ void load_tokens(typename B::Stage& stage, Rows<const Bf16> x, int32_t first_token,
                            int32_t live, int32_t first_tile) {
  const int32_t first_column = first_tile * kTileColumns;
  const int32_t own_column = threadIdx.x % decltype(stage.x)::kRowVectors * kVector;
  const int32_t rows = first_column + own_column < x.width ? live - first_token : 0;
  stage.x.template fill_async<B::kThreads>(threadIdx.x, [&](int32_t row) {
    return row < rows ? x[first_token + row] + first_column : nullptr;
  });
}

template <typename B>
__device__ void multiply(typename B::Sums& sums, const typename B::Stage& stage, int32_t strip,
                         int32_t token) {
#pragma unroll
  for (int32_t column = 0; column < B::kDepth * kTileColumns; column += 16) {
    Left weights[B::kWarpStrips];
#pragma unroll
    for (int32_t s = 0; s < B::kWarpStrips; ++s) {
      weights[s] = stage.weights[strip + s][column / kTileColumns].left(0, column % kTileColumns);
    }
    if constexpr (B::kWarpTokens == 8) {
      multiply_add(sums[0][0], weights[0], stage.x.right(token, column));
    } else {
#pragma unroll
      for (int32_t t = 0; t < B::kWarpTokens; t += 16) {
        const RightPair tokens = stage.x.right_pair(token + t, column);
#pragma unroll
        for (int32_t s = 0; s < B::kWarpStrips; ++s) {
          multiply_add(&sums[s][t / 8], weights[s], tokens);
        }
      }
    }
  }
}

__device__ void store(const LinearArgs& args, const float (&sum)[4], int32_t strip,
                      int32_t first_token, int32_t live) {
#pragma unroll
  for (int32_t i = 0; i < 4; ++i) {
    const int32_t token = first_token + fragment_column() + i % 2;
    const int32_t row = strip * kStripRows + fragment_row() + i / 2 * 8;
    if (token >= live || row >= args.weight.rows) continue;
    if (args.weight.gated) {
      if (i >= 2) break;
      args.y[token][strip * 8 + fragment_row()] = narrow(gated_output(sum[i], sum[i + 2]));
      continue;
    }
    const float value = args.bias != nullptr ? sum[i] + args.bias[row] : sum[i];
    if (args.y) {
      args.y[token][row] = narrow(value);
    } else {
      args.y_fp32[token][row] = value;
    }
  }
}

template <typename B>
__device__ void take_share(const LinearArgs& args, Share share) {
  auto& ring = shared_memory<typename B::Ring>();
  const int32_t first_strip = share.first_strip;
  const int32_t first_token = share.block.first_token;
  Matrix weight = args.weight;
  weight.data = share.block.weights;
  const int32_t steps = divide_up(tiles_per_strip(args.weight), B::kDepth);

  for (int32_t step = 0; step < min(B::kStages - 1, steps); ++step) {
    load_weights<B>(ring[step], weight, first_strip, step * B::kDepth);
  }
  const int32_t known_end = share.block.end;
  share.await_rows();
  const int32_t live = share.block.end;
  // A few tokens do not wait for their count. Those past it reach only sums that nobody stores.
  constexpr bool kIsFew = B::kTokens <= 16;
  for (int32_t step = 0; step < B::kStages - 1; ++step) {
    if (step < steps && (kIsFew || first_token < live))
      load_tokens<B>(ring[step], args.x, first_token, kIsFew ? known_end : live, step * B::kDepth);
    commit_copies();
  }
  if (first_token >= live) return await_copies();

  const bool works = warp_index() < B::kWorkingWarps;
  const int32_t strip = warp_index() % B::kStripWarps * B::kWarpStrips;
  const int32_t token = warp_index() / B::kStripWarps * B::kWarpTokens;
  typename B::Sums sums = {};
  for (int32_t step = 0; step < steps; ++step) {
    await_copies<B::kStages - 2>();
    __syncthreads();
    if (const int32_t ahead = step + B::kStages - 1; ahead < steps) {
      load_weights<B>(ring[ahead % B::kStages], weight, first_strip, ahead * B::kDepth);
      load_tokens<B>(ring[ahead % B::kStages], args.x, first_token, live, ahead * B::kDepth);
    }
    commit_copies();
    if (works) multiply<B>(sums, ring[step % B::kStages], strip, token);
  }
  if (!works) return;
#pragma unroll
  for (int32_t s = 0; s < B::kWarpStrips; ++s) {
#pragma unroll
    for (int32_t t = 0; t < B::kWarpTokens; t += 8) {
      store(args, sums[s][t / 8], first_strip + strip + s, first_token + token + t, live);
    }
  }
}

template <typename B, bool kIsGrouped>
__global__ __launch_bounds__(B::kThreads) void linear(const __grid_constant__ LinearArgs args) {
  take_shares<B::kTokens, B::kStrips>(args, kIsGrouped,
                                      [&](const Share& share) { take_share<B>(args, share); });
}

template <typename B, bool kIsGrouped = false>
void launch_as(const Gpu& gpu, const LinearArgs& args) {
  // Twice what may fit, so that the blocks that end early get more.
  constexpr int32_t kResident = 2 * kHopperSharedBytes / sizeof(typename B::Ring);
  enqueue(gpu, linear<B, kIsGrouped>,
          {grid_of_shares(gpu, args, B::kTokens, B::kStrips, kResident), B::kThreads,
           sizeof(typename B::Ring)},
          args);
}

void launch_grouped(const Gpu& gpu, const LinearArgs& args) {
  if (gpu.hopper) return launch_hopper(gpu, args);
  const int32_t rows = typical_rows(args);
  if (rows <= 8) return launch_as<Blocking<2, 8, 4, 4, 2>, true>(gpu, args);
  if (rows <= 16) return launch_as<Blocking<2, 16, 4, 4, 2, 2>, true>(gpu, args);
  if (rows <= 256) return launch_as<Blocking<4, 64, 1, 4, 2, 2>, true>(gpu, args);
  launch_as<Blocking<8, 128, 1, 3, 2, 4>, true>(gpu, args);
}

}  // namespace

size_t workspace_bytes(const Gpu& gpu, const LinearArgs& args) {
  size_t most = 0;
  for (const WeightEncoding encoding : {args.weight.encoding, args.weight.up_encoding}) {
    LinearArgs half = args;
    half.weight.encoding = encoding;
    const Activations activations = gpu.activations.of(encoding);
    if (activations == Activations::kInt8) most = std::max(most, int8_workspace_bytes(half));
    if (activations == Activations::kFp8) most = std::max(most, fp8_workspace_bytes(half));
  }
  return most;
}

void launch(const Gpu& gpu, const LinearArgs& args) {
  if (args.weight.has_two_encodings()) {
    for (const LinearArgs& half : halves_of(args)) launch(gpu, half);
    return;
  }
  if (const Activations activations = gpu.activations.of(args.weight.encoding);
      activations != Activations::kBf16) {
    if (args.workspace == nullptr) throw Error("linear: workspace is null, and x is quantised");
    return (activations == Activations::kInt8 ? launch_int8 : launch_fp8)(gpu, args);
  }
  if (args.weight.is_packed()) return launch_packed(gpu, args);
  if (args.is_grouped()) return launch_grouped(gpu, args);
  const int32_t rows = args.rows.capacity;
  // With few tokens the weights' bandwidth decides, so every multiprocessor must get a block.
  const int32_t strips_each = divide_up(strips_of(args.weight), gpu.multiprocessors);
  if (rows <= 8 && strips_each < 2) return launch_as<Blocking<1, 8, 8, 4, 1>>(gpu, args);
  if (rows <= 8 && strips_each == 2 && gpu.hopper)
    return launch_as<Blocking<2, 8, 8, 4, 2>>(gpu, args);
  if (rows <= 8) return launch_as<Blocking<2, 8, 4, 4, 2>>(gpu, args);
  if (rows <= 16) return launch_as<Blocking<2, 16, 4, 4, 2, 2>>(gpu, args);
  if (gpu.hopper) return launch_hopper(gpu, args);
  if (rows <= 32) return launch_as<Blocking<2, 32, 2, 6, 2, 2>>(gpu, args);
  if (strips_each * divide_up(rows, 128) < 8 || rows <= 64) {
    return launch_as<Blocking<4, 64, 1, 4, 2, 2>>(gpu, args);
  }
  launch_as<Blocking<8, 128, 1, 3, 2, 4>>(gpu, args);
}

}  // namespace reprise::cuda
