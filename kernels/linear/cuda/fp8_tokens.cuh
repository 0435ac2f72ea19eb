#pragma once

// The input of an FP8 product: E4M3 codes, and a scale for each 128 columns of a row.

#include "kernels/device/cuda/thread.cuh"
#include "kernels/linear/linear.h"
#include "kernels/support/e4m3.h"

namespace reprise::cuda::fp8_product {

inline constexpr int32_t kBlockColumns = 128;

/// Where they are in the workspace.
struct Tokens {
  explicit Tokens(const LinearArgs& args)
      : pitch(round_up(args.rows.capacity, 32) + 256),
        scales(reinterpret_cast<float*>(args.workspace)),
        scale_bytes(sizeof(float) * pitch * (args.weight.columns / kBlockColumns)),
        bytes(scale_bytes + static_cast<size_t>(args.rows.capacity) * args.weight.columns) {}

  /// Rows of bytes. Each 16 columns are in the order of the weights' quads.
  REPRISE_ANYWHERE std::byte* codes() const {
    return reinterpret_cast<std::byte*>(scales) + scale_bytes;
  }

  /// Of the scales, which are float[blocks][pitch]. A cluster reads up to 256 past the last token.
  int32_t pitch;
  float* scales;
  size_t scale_bytes;
  size_t bytes;
};

inline constexpr int32_t kQuantiseThreads = 256;
inline constexpr int32_t kThreadColumns = 2 * kVector;

__device__ inline uint32_t e4m3_pair([[maybe_unused]] float first, [[maybe_unused]] float second) {
  uint16_t pair = 0;
#if __CUDA_ARCH__ >= 890
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(second), "f"(first));
#endif
  return pair;
}

/// A block's largest magnitude becomes the largest code. A NaN stays one.
static __global__ __launch_bounds__(kQuantiseThreads) void quantise(Rows<const Bf16> x,
                                                                    const int32_t* live,
                                                                    Tokens to) {
  constexpr int32_t kBlockLanes = kBlockColumns / kThreadColumns;
  await_inputs();
  const uint32_t index = blockIdx.x * kQuantiseThreads + threadIdx.x;
  const uint32_t in_row = x.width / kThreadColumns;
  const auto token = static_cast<int32_t>(index / in_row);
  const auto column = static_cast<int32_t>(index % in_row * kThreadColumns);
  const bool is_live = token < *live;
  const Vector low = is_live ? Vector::load(x[token] + column) : Vector{};
  const Vector high = is_live ? Vector::load(x[token] + column + kVector) : Vector{};
  float largest = 0x1p-100F;
#pragma unroll
  for (int32_t i = 0; i < kVector; ++i)
    largest = fmaxf(largest, fmaxf(fabsf(low[i]), fabsf(high[i])));
#pragma unroll
  for (int32_t distance = 1; distance < kBlockLanes; distance *= 2)
    largest = fmaxf(largest, __shfl_xor_sync(kWholeWarp, largest, distance));
  if (!is_live) return;

  const float inverse = kLargestE4m3 / largest;
  const auto quad = [&](int32_t i) {
    return e4m3_pair(low[i] * inverse, low[i + 1] * inverse) |
           e4m3_pair(high[i] * inverse, high[i + 1] * inverse) << 16;
  };
  reinterpret_cast<uint4*>(to.codes())[index] = {quad(0), quad(2), quad(4), quad(6)};
  if (column % kBlockColumns == 0)
    to.scales[column / kBlockColumns * to.pitch + token] = largest * (1 / kLargestE4m3);
}

}  // namespace reprise::cuda::fp8_product
