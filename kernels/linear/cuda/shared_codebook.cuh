#pragma once

// A block's own copy of a codebook. Loads from global memory return in order, so a lookup there
// would wait for the weights that were asked for before it, although it hits.
//
// Only Hopper's code has one. On a card with 99 KB of shared memory it would cost resident blocks.

#include "kernels/codecs/codebooks.h"

namespace reprise::cuda {

using SharedCodebook = uint32_t[kMostCodebookEntries];

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

/// Only a kernel that calls this gets the memory.
__device__ inline SharedCodebook& shared_codebook() {
  __shared__ SharedCodebook entries;
  return entries;
}

__device__ inline const uint32_t* nearest_entries(Codebook) { return shared_codebook(); }

/// The whole block calls it before it decodes, and need not wait for its inputs.
__device__ __forceinline__ void share_codebook(Codebook codebook) {
  if (codebook == Codebook::kNone) return;
  for (auto i = static_cast<int32_t>(threadIdx.x); i < shape_of(codebook).entries; i += blockDim.x)
    shared_codebook()[i] = entries_of(codebook)[i];
  __syncthreads();
}

#else

__device__ inline const uint32_t* nearest_entries(Codebook codebook) {
  return entries_of(codebook);
}
__device__ inline void share_codebook(Codebook) {}

#endif

template <WeightEncoding kEncoding>
__device__ void share_codebook() {
  constexpr Codebook kCodebook = form_of(kEncoding).codes.codebook;
  if constexpr (kCodebook != Codebook::kNone) share_codebook(kCodebook);
}

}  // namespace reprise::cuda
