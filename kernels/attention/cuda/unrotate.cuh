#pragma once

// Where values are rotated, so is their weighted sum. This kernel turns it back in place and
// applies the gate, since a split's warps each hold only a quarter of a head.

#include "kernels/attention/attention.h"
#include "kernels/kv/encoding.cuh"

namespace reprise::cuda::attention {

inline constexpr int32_t kUnrotateWarps = 8;

/// The grid is rows × groups of heads.
__global__ __launch_bounds__(kUnrotateWarps* kWarp) void unrotate(
    const __grid_constant__ AttentionArgs args) {
  await_inputs();
  const int32_t row = blockIdx.x;
  const int32_t head = blockIdx.y * kUnrotateWarps + warp_index();
  if (row >= args.step.table->rows.count || head >= args.shape.query_heads) return;
  const int32_t size = args.shape.head_size;
  const int32_t column = head * size + lane_index() * kVector % size;
  Vector y = Vector::load(args.y[row] + column);
  rotate(y, size);
  if (args.gate) {
    const Vector gate = Vector::load(args.gate[row] + column);
#pragma unroll
    for (int32_t i = 0; i < kVector; ++i) y[i] = rounded(y[i]) * sigmoid(gate[i]);
  }
  if (lane_index() * kVector < size) y.store(args.y[row] + column);
}

}  // namespace reprise::cuda::attention
