#pragma once

// How a persistent grid deals out a product.

#include "kernels/linear/cuda/share.cuh"

namespace reprise::cuda {

struct Piece {
  TokenBlock block;
  int32_t first_row;
};

/// Pieces of `kTokens` tokens and `kOutputs` rows of weights. The grid sweeps the weights for one
/// band of tokens at a time, which stays in L2. In a cluster of 2, the blocks take neighbouring
/// tokens, and each loads half of their weights. A grouped product has no clusters.
template <int32_t kTokens, int32_t kOutputs, int32_t kAlignment = 1>
class Sweep {
 public:
  /// After `await_inputs`.
  __device__ Sweep(const LinearArgs& args, bool is_grouped, int32_t cluster = 1)
      : args_(args),
        is_grouped_(is_grouped),
        live_(*args.rows.live),
        cluster_(cluster),
        down_(is_grouped ? live_ / kTokens + args.segments->count
                         : divide_up(live_, kTokens * cluster)),
        across_(divide_up(args.weight.rows, kOutputs)),
        index_(blockIdx.x / cluster) {}

  /// Moves to this block's next piece. Returns false if none is left.
  __device__ bool take(Piece& piece) {
    while (index_ < down_ * across_) {
      const int32_t band = is_grouped_ ? 1 : 2048 / (kTokens * cluster_);
      const int32_t first = index_ / (band * across_) * band;
      const int32_t height = min(band, down_ - first);
      const int32_t within = index_ - first * across_;
      const int32_t block = (first + within % height) * cluster_ + blockIdx.x % cluster_;
      index_ += gridDim.x / cluster_;
      piece.first_row = within / height * kOutputs;
      if (is_grouped_) {
        piece.block = grouped_block<kTokens, kAlignment>(args_, block);
      } else {
        piece.block = {args_.weight.data, block * kTokens, live_};
      }
      // In a cluster, a block without tokens still loads its half of the weights.
      if (!is_grouped_ || !piece.block.is_idle()) return true;
    }
    return false;
  }

 private:
  const LinearArgs& args_;
  bool is_grouped_;
  int32_t live_;
  int32_t cluster_;
  int32_t down_;
  int32_t across_;
  int32_t index_;
};

/// Brings the start of one of a block's `strips` into L2. While the small kernels before a product
/// run, the memory has nothing else to do.
__device__ inline void prefetch_start(const void* strip, uint32_t strip_bytes, int32_t strips) {
  constexpr uint32_t kBlockBytes = 96 * 1024;
  prefetch(strip, min(strip_bytes, kBlockBytes / strips / 128 * 128));
}

}  // namespace reprise::cuda
