#pragma once

// How a persistent grid deals out a product.

#include "kernels/device/cuda/tensor_map.h"
#include "kernels/device/cuda/wgmma.cuh"
#include "kernels/linear/cuda/share.cuh"

namespace reprise::cuda {

struct Piece {
  TokenBlock block;
  int32_t first_row;
};

/// Pieces of `kTokens` tokens and `outputs` rows of weights. The grid sweeps the weights for one
/// band of tokens at a time, which stays in L2. In a cluster of 2, the blocks take neighbouring
/// tokens, and each loads half of their weights. A grouped product has no clusters.
template <int32_t kTokens, int32_t kAlignment = 1>
class Sweep {
 public:
  /// After `await_inputs`.
  __device__ Sweep(const LinearArgs& args, int32_t outputs, int32_t cluster = 1)
      : args_(args),
        live_(*args.rows.live),
        outputs_(outputs),
        cluster_(cluster),
        index_(blockIdx.x / cluster) {}

  /// Moves to this block's next piece. Returns false if none is left. The whole warp calls it.
  __device__ bool take(Piece& piece) {
    const int32_t index = index_;
    index_ += gridDim.x / cluster_;
    const int32_t across = divide_up(args_.weight.rows, outputs_);
    if (args_.is_grouped()) {
      piece = {walk_.find(args_, index / across), index % across * outputs_};
      return uniform(piece.block.is_idle()) == 0;
    }
    const int32_t down = divide_up(live_, kTokens * cluster_);
    if (index >= down * across) return false;
    const int32_t band = 2048 / (kTokens * cluster_);
    const int32_t first = index / (band * across) * band;
    const int32_t height = min(band, down - first);
    const int32_t within = index - first * across;
    // In a cluster, a block without tokens still loads its half of the weights.
    const int32_t block = (first + within % height) * cluster_ + blockIdx.x % cluster_;
    piece = {{args_.weight.data, block * kTokens, live_}, within / height * outputs_};
    return true;
  }

 private:
  const LinearArgs& args_;
  int32_t live_;
  int32_t outputs_;
  int32_t cluster_;
  int32_t index_;
  SegmentWalk<kTokens, kAlignment> walk_;
};

/// The last axis of a tensor map of weights, which reaches the matrix of every group.
inline constexpr TensorAxis kGroupAxis = {kGroupReach / kGroupAlignment, 1, kGroupAlignment};

__device__ inline int32_t on_group_axis(const LinearArgs& args, const Piece& piece) {
  return static_cast<int32_t>(
      (static_cast<std::byte*>(piece.block.weights) - static_cast<std::byte*>(args.weight.data)) /
      kGroupAlignment);
}

}  // namespace reprise::cuda
