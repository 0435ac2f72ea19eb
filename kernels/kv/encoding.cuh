#pragma once

// A warp has one head, eight values to a lane. Lanes past its end take part, and hold anything.

#include "kernels/device/cuda/thread.cuh"
#include "kernels/kv/coded_plane.h"

namespace reprise::cuda {

static_assert(kVector == kv::kOctet);

/// The orthonormal Walsh-Hadamard transform, which is its own inverse.
__device__ inline void rotate(Vector& x, int32_t head_size) {
#pragma unroll
  for (float& value : x.values) value = kv::bounded(value, kv::kLargestToRotate);
#pragma unroll
  for (int32_t distance = 1; distance < kVector; distance *= 2) {
    const Vector before = x;
#pragma unroll
    for (int32_t i = 0; i < kVector; ++i)
      x[i] = before[i ^ distance] + ((i & distance) == 0 ? before[i] : -before[i]);
  }
  for (int32_t distance = 1; distance < head_size / kVector; distance *= 2) {
#pragma unroll
    for (float& value : x.values)
      value = __shfl_xor_sync(kWholeWarp, value, distance) +
              ((lane_index() & distance) == 0 ? value : -value);
  }
  const float scale = rsqrtf(static_cast<float>(head_size));
#pragma unroll
  for (float& value : x.values) value *= scale;
}

__device__ inline void encode_row(Vector x, int32_t head_size, const kv::CodedPlane& plane,
                                  int32_t row) {
  if (is_rotated(plane.encoding)) rotate(x, head_size);
  const int32_t column = lane_index() * kVector;
  kv::with_codec(plane.encoding, [&]<typename Codec>(Codec) {
    float peak = 0;
#pragma unroll
    for (float& value : x.values)
      peak = kv::peak_of(peak, value = kv::bounded(value, Codec::kLargest));
    Fp16 scale{};
    if constexpr (Codec::kGroup != 0) {
#pragma unroll
      for (int32_t distance = 1; distance < Codec::kGroup / kVector; distance *= 2)
        peak = kv::peak_of(peak, __shfl_xor_sync(kWholeWarp, peak, distance));
      scale = Codec::scale_of(peak);
      if (column < head_size && column % Codec::kGroup == 0)
        plane.scale<Codec>(row, column) = scale;
    }
    if (column < head_size)
      plane.octet<Codec>(row, column) = kv::Octet<Codec>::of(x.values, to_float(scale));
  });
}

}  // namespace reprise::cuda
