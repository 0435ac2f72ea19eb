#pragma once

// The portable form. A warp has 32 queries, so that each fragment of a key or a value that it loads
// serves two products.

#include "kernels/patch_attention/cuda/band.cuh"

namespace reprise::cuda::patch_attention::portable {

inline constexpr int32_t kThreads = 128;
/// Of 16 queries, in a warp.
inline constexpr int32_t kBands = kQueries / (kThreads / kWarp) / 16;
/// An odd number of vectors, so that eight rows of one column hit different banks.
inline constexpr int32_t kPitch = kMaxPatchHeadSize + kVector;

struct alignas(kVectorBytes) Stage {
  Bf16 keys[kKeys][kPitch];
  Bf16 values[kKeys][kPitch];

  __device__ Bf16* key_at(int32_t key, int32_t column) { return &keys[key][column]; }
  __device__ Bf16* value_at(int32_t key, int32_t column) { return &values[key][column]; }
};

template <int32_t kOctets>
__device__ void add_values(const Stage& stage, const float (&weights)[kBands][kKeys / 8][4],
                           Band<kOctets> (&bands)[kBands]) {
#pragma unroll
  for (int32_t step = 0; step < kKeys / 16; ++step) {
    Left left[kBands];
    for (int32_t band = 0; band < kBands; ++band)
      left[band] = Left::from(weights[band][2 * step], weights[band][2 * step + 1]);
#pragma unroll
    for (int32_t octet = 0; octet < kOctets; octet += 2) {
      const RightPair values = as_pair(load_parts<true>(
          &stage.values[16 * step + lane_index() % 16][8 * (octet + lane_index() / 16)]));
#pragma unroll
      for (int32_t band = 0; band < kBands; ++band) {
        multiply_add(bands[band].sums[octet], left[band], values.halves[0]);
        if (octet + 1 < kOctets)
          multiply_add(bands[band].sums[octet + 1], left[band], values.halves[1]);
      }
    }
  }
}

template <int32_t kOctets>
__global__ __launch_bounds__(kThreads,
                             2) void attend(const __grid_constant__ PatchAttentionArgs args) {
  constexpr int32_t kSteps = (kOctets + 1) / 2;
  __shared__ Stage stages[2];
  await_inputs();
  const int32_t count = *args.rows.live;
  if (blockIdx.x * kQueries >= count) return;
  load_stage<2 * kSteps, kThreads>(args, 0, count, stages[0]);
  commit_copies();
  const int32_t first_row = blockIdx.x * kQueries + warp_index() * kBands * 16;
  Left queries[kBands][kSteps];
#pragma unroll
  for (int32_t i = 0; i < kBands * kSteps; ++i)
    queries[i / kSteps][i % kSteps] =
        load_queries(args, first_row + i / kSteps * 16, i % kSteps * 16, count);

  const float scale = scale_of(args);
  const int32_t lane_key = lane_index() % 8 + lane_index() / 16 * 8;
  Band<kOctets> bands[kBands];
  for (int32_t first = 0, turn = 0; first < count; first += kKeys, turn ^= 1) {
    await_copies();
    // This stage has arrived, and every warp has left the other.
    __syncthreads();
    if (first + kKeys < count)
      load_stage<2 * kSteps, kThreads>(args, first + kKeys, count, stages[turn ^ 1]);
    commit_copies();
    float scores[kBands][kKeys / 8][4] = {};
#pragma unroll
    for (int32_t step = 0; step < kSteps; ++step) {
#pragma unroll
      for (int32_t key = 0; key < kKeys; key += 16) {
        const RightPair keys = as_pair(
            load_parts<false>(&stages[turn].keys[key + lane_key][16 * step + (lane_index() & 8)]));
        for (int32_t band = 0; band < kBands; ++band)
          multiply_add(&scores[band][key / 8], queries[band][step], keys);
      }
    }
#pragma unroll
    for (int32_t band = 0; band < kBands; ++band) {
      if (first + kKeys > count) hide_past(count - first, scores[band]);
      bands[band].weigh(scores[band], scale);
    }
    add_values(stages[turn], scores, bands);
  }
#pragma unroll
  for (int32_t band = 0; band < kBands; ++band)
    bands[band].store(args, first_row + 16 * band, count);
}

}  // namespace reprise::cuda::patch_attention::portable
