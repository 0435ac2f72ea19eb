#pragma once

// A warp has one head, eight values to a lane. Lanes past its end take part, and hold zeros.

#include "kernels/attention/attention_shape.h"
#include "kernels/device/cuda/thread.cuh"
#include "kernels/step/step_table.h"

namespace reprise::cuda {

static_assert(kMaxHeadSize == kWarp * kVector);

/// The result is rounded to bf16.
__device__ inline void normalise_head(Vector& x, int32_t size, const float* norm, float offset,
                                      float epsilon) {
  const float mean = sum_lanes(x.add_squares()) / static_cast<float>(size);
  const float scale = rsqrtf(mean + epsilon);
  const Vector weight = Vector::load(norm + lane_index() * kVector % size);
  for (int32_t i = 0; i < kVector; ++i) x[i] = rounded(x[i] * scale * (offset + weight[i]));
}

/// A block's shared memory for RoPE at one position.
template <int32_t kWarps>
struct Rotation {
  /// The whole block calls it. `args` has the fields `frequencies`, `pairs` and `rotation_scale`.
  template <typename Args>
  __device__ void prepare(const Args& args, int32_t position, RotaryShift shift = {}) {
    static_assert(kWarps * kWarp >= kMaxHeadSize / 2);
    if (threadIdx.x < args.pairs) {
      position += shift.of_frequency(threadIdx.x);
      float2 turn;
      sincosf(static_cast<float>(position) * args.frequencies[threadIdx.x], &turn.y, &turn.x);
      turns[threadIdx.x] = {turn.x * args.rotation_scale, turn.y * args.rotation_scale};
    }
    __syncthreads();
  }

  /// With 0 pairs the head stays as it is.
  __device__ void apply(Vector& x, int32_t pairs) {
    const int32_t column = lane_index() * kVector;
    float* own = heads[warp_index()];
    x.store(own + column);
    __syncwarp();
#pragma unroll
    for (int32_t i = 0; i < kVector; ++i) {
      const int32_t at = column + i;
      if (at >= 2 * pairs) break;
      const bool is_first = at < pairs;
      const float2 turn = turns[is_first ? at : at - pairs];
      const float partner = is_first ? -own[at + pairs] : own[at - pairs];
      x[i] = fmaf(x[i], turn.x, partner * turn.y);
    }
    __syncwarp();
  }

  /// The cosine and the sine for each pair.
  float2 turns[kMaxHeadSize / 2];
  /// Where each lane finds its values' partners.
  alignas(kVectorBytes) float heads[kWarps][kMaxHeadSize];
};

}  // namespace reprise::cuda
