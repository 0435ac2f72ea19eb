#pragma once

// What every kernel needs: launch order, bf16 vectors, activations and sums across a warp.

#include <cuda_bf16.h>

#include "kernels/support/fp16.h"
#include "kernels/support/rows.h"

namespace reprise::cuda {

inline constexpr int32_t kWarp = 32;
inline constexpr uint32_t kWholeWarp = 0xFFFFFFFF;
/// bf16 values in one access.
inline constexpr int32_t kVector = kVectorBytes / sizeof(Bf16);

__device__ inline int32_t lane_index() { return static_cast<int32_t>(threadIdx.x % kWarp); }
__device__ inline int32_t warp_index() { return static_cast<int32_t>(threadIdx.x / kWarp); }

/// For a thread that calls `await_inputs` late, or never.
__device__ inline void let_next_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Lets the next kernel start, and waits until all earlier ones have ended. Before that a thread
/// writes no global memory, and reads only what no kernel of this step writes: weights, the table
/// but for its slice, and what earlier steps stored. At least one thread of each kernel calls it.
__device__ inline void await_inputs() {
  let_next_start();
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// A barrier for some warps of a block. Number 0 is `__syncthreads`.
__device__ inline void sync_threads(int32_t barrier, int32_t threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}
__device__ inline void arrive_threads(int32_t barrier, int32_t threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

/// Starts to bring memory into L2, on Hopper. The size is a multiple of 16.
__device__ inline void prefetch([[maybe_unused]] const void* start,
                                [[maybe_unused]] uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes));
#endif
}

template <typename T>
__device__ T& shared_memory() {
  extern __shared__ __align__(1024) std::byte block_memory[];
  return *reinterpret_cast<T*>(block_memory);
}

__device__ inline float widen(Bf16 value) { return __uint_as_float(uint32_t{value.bits} << 16); }

/// Two values in a register, the first in the low half. One past the range of fp16 saturates.
template <typename Element = Bf16>
__device__ uint32_t pack(float first, float second) {
  uint32_t pair = 0;
  // NOLINTNEXTLINE(bugprone-branch-clone): the instructions differ
  if constexpr (std::is_same_v<Element, Fp16>) {
    asm("cvt.rn.satfinite.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
}
// The conversion of a pair is several times quicker than that of one value.
__device__ inline Bf16 narrow(float value) { return {static_cast<uint16_t>(pack(value, 0))}; }
__device__ inline float rounded(float value) { return __uint_as_float(pack(0, value)); }
__device__ inline float2 unpack(uint32_t pair) {
  return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000)};
}

/// One access of bf16 values, or two of fp32, held as fp32.
struct Vector {
  float values[kVector];

  __device__ float& operator[](int32_t index) { return values[index]; }
  __device__ float operator[](int32_t index) const { return values[index]; }

  __device__ static Vector from(uint4 bits) {
    const float2 a = unpack(bits.x);
    const float2 b = unpack(bits.y);
    const float2 c = unpack(bits.z);
    const float2 d = unpack(bits.w);
    return {{a.x, a.y, b.x, b.y, c.x, c.y, d.x, d.y}};
  }
  __device__ static Vector load(const Bf16* source) {
    return from(*reinterpret_cast<const uint4*>(source));
  }
  __device__ static Vector load(const float* source) {
    const float4 a = reinterpret_cast<const float4*>(source)[0];
    const float4 b = reinterpret_cast<const float4*>(source)[1];
    return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
  }

  __device__ void store(Bf16* to) const {
    *reinterpret_cast<uint4*>(to) = {pack(values[0], values[1]), pack(values[2], values[3]),
                                     pack(values[4], values[5]), pack(values[6], values[7])};
  }
  __device__ void store(float* to) const {
    reinterpret_cast<float4*>(to)[0] = {values[0], values[1], values[2], values[3]};
    reinterpret_cast<float4*>(to)[1] = {values[4], values[5], values[6], values[7]};
  }

  __device__ float add_squares(float sum = 0) const {
    for (const float value : values) sum = fmaf(value, value, sum);
    return sum;
  }
};

__device__ inline void copy_vector(void* to, const void* from) {
  *static_cast<uint4*>(to) = *static_cast<const uint4*>(from);
}

/// Subnormal terms and sums become zero.
__device__ inline float add_flushing(float a, float b) {
  float sum = 0;
  asm("add.rn.ftz.f32 %0, %1, %2;" : "=f"(sum) : "f"(a), "f"(b));
  return sum;
}

__device__ inline float power_of_two(float exponent) {
  float power = 0;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

inline constexpr float kLog2OfE = 1.4426950408889634F;

__device__ inline float exponential(float x) { return power_of_two(x * kLog2OfE); }
__device__ inline float sigmoid(float x) { return __fdividef(1, 1 + exponential(-x)); }
__device__ inline float silu(float x) { return x * sigmoid(x); }

/// Sums over each aligned group of `kLanes` lanes. The whole warp calls it.
template <int32_t kLanes = kWarp>
__device__ float sum_lanes(float value) {
#pragma unroll
  for (int32_t distance = kLanes / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(kWholeWarp, value, distance);
  }
  return value;
}

/// The sum over this lane and those before it.
__device__ inline int32_t running_sum(int32_t own) {
#pragma unroll
  for (int32_t distance = 1; distance < kWarp; distance *= 2) {
    const int32_t earlier = __shfl_up_sync(kWholeWarp, own, distance);
    if (lane_index() >= distance) own += earlier;
  }
  return own;
}

}  // namespace reprise::cuda
