#pragma once

#include "kernels/device/cuda/thread.cuh"

namespace reprise::cuda {

/// Sums over the whole block, in an order that depends on its size alone. A kernel calls it once.
__device__ inline float sum_block(float value) {
  __shared__ float warp_sums[kWarp];
  value = sum_lanes(value);
  if (lane_index() == 0) warp_sums[warp_index()] = value;
  __syncthreads();
  return sum_lanes(lane_index() * kWarp < blockDim.x ? warp_sums[lane_index()] : 0);
}

}  // namespace reprise::cuda
