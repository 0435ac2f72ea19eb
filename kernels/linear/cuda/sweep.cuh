#pragma once

// How a persistent grid deals out a product.

#include "kernels/linear/matrix_cuda.cuh"

namespace reprise::cuda {

/// Pieces of `B::kTokens` tokens and `B::kOutputs` rows of weights. The grid sweeps the weights for
/// one band of tokens at a time, which stays in L2. In a cluster of 2, the blocks take neighbouring
/// tokens, and each loads half of their weights.
template <typename B>
class Sweep {
 public:
  __device__ Sweep(const Matrix& weight, int32_t live, int32_t cluster)
      : cluster_(cluster),
        down_(divide_up(live, B::kTokens * cluster)),
        across_(divide_up(weight.rows, B::kOutputs)) {}

  /// Calls `visit(first_token, first_row)` for each of this block's pieces.
  template <typename Visit>
  __device__ void for_each(const Visit& visit) const {
    const int32_t band = 2048 / (B::kTokens * cluster_);
    for (int32_t piece = blockIdx.x / cluster_; piece < down_ * across_;
         piece += gridDim.x / cluster_) {
      const int32_t first = piece / (band * across_) * band;
      const int32_t height = min(band, down_ - first);
      const int32_t within = piece - first * across_;
      visit(((first + within % height) * cluster_ + blockIdx.x % cluster_) * B::kTokens,
            within / height * B::kOutputs);
    }
  }

 private:
  int32_t cluster_;
  int32_t down_;
  int32_t across_;
};

/// Brings the start of one of a block's `strips` into L2. While the small kernels before a product
/// run, the memory has nothing else to do.
__device__ inline void prefetch_start(const void* strip, uint32_t strip_bytes, int32_t strips) {
  constexpr uint32_t kBlockBytes = 96 * 1024;
  prefetch(strip, min(strip_bytes, kBlockBytes / strips / 128 * 128));
}

}  // namespace reprise::cuda
