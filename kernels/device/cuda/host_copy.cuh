#pragma once

// Copies between the device and pinned host memory. Kernels make them, because a graph's copy nodes
// have fixed addresses.

#include "kernels/device/cuda/gpu.h"
#include "kernels/device/cuda/thread.cuh"

namespace reprise::cuda {

/// Enough loads in flight to fill the bus, on few of the multiprocessors.
inline constexpr int32_t kCopyBlocks = 32;
inline constexpr int32_t kCopyThreads = 512;
inline constexpr int32_t kCopyVectors = 4;

/// A block copies one piece at a time.
__device__ inline int32_t pieces_in(int64_t bytes) {
  return static_cast<int32_t>(
      divide_up<int64_t>(bytes, kCopyThreads * kCopyVectors * kVectorBytes));
}

__device__ inline void copy_piece(std::byte* to, const std::byte* from, int64_t bytes,
                                  int64_t piece) {
  const int64_t vectors = bytes / int64_t{kVectorBytes};
  const int64_t first = piece * kCopyThreads * kCopyVectors + threadIdx.x;
  uint4 held[kCopyVectors];
#pragma unroll
  for (int32_t i = 0; i < kCopyVectors; ++i) {
    // The host may have rewritten its memory, so no cached copy of it will do.
    if (const int64_t at = first + i * kCopyThreads; at < vectors)
      held[i] = __ldcv(reinterpret_cast<const uint4*>(from) + at);
  }
#pragma unroll
  for (int32_t i = 0; i < kCopyVectors; ++i) {
    if (const int64_t at = first + i * kCopyThreads; at < vectors)
      reinterpret_cast<uint4*>(to)[at] = held[i];
  }
}

// A kernel that stands where streams meet may not start ahead of its predecessors' end.

/// For a kernel that runs beside those that follow it.
inline Gpu beside(Gpu gpu) {
  gpu.hopper = false;
  gpu.stream = gpu.fork->begin(gpu.stream);
  return gpu;
}

/// For a kernel that waits for all of those.
inline Gpu after_fork(Gpu gpu) {
  gpu.hopper = false;
  gpu.fork->end(gpu.stream);
  return gpu;
}

}  // namespace reprise::cuda
