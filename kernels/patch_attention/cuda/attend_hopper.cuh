#pragma once

// The Hopper form. A warpgroup has 64 queries, and a multiprocessor two blocks, so that some
// warpgroups multiply while the others weigh their scores.

#include "kernels/device/cuda/hopper.cuh"
#include "kernels/patch_attention/cuda/band.cuh"

namespace reprise::cuda::patch_attention::hopper {

inline constexpr int32_t kThreads = kQueries / 16 * kWarp;
inline constexpr int32_t kStages = 3;

struct Stage {
  Panels<kKeys, 128> keys;
  Panels<kKeys, 128> values;

  __device__ Bf16* key_at(int32_t key, int32_t column) { return keys.at(key, column); }
  __device__ Bf16* value_at(int32_t key, int32_t column) { return values.at(key, column); }
};

struct Shared {
  Stage ring[kStages];
  /// Each warpgroup's first 64 columns. There is no room for the others, which stay in registers.
  Tile<64, 64> queries[kQueries / 64];
};

template <int32_t kOctets>
__global__ __launch_bounds__(kThreads, 2) void attend(
    [[maybe_unused]] const __grid_constant__ PatchAttentionArgs args) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  constexpr int32_t kSteps = (kOctets + 1) / 2;
  static_assert(kSteps <= 5, "only one step of the queries stays in registers");
  auto& shared = shared_memory<Shared>();
  await_inputs();
  const int32_t count = uniform(*args.rows.live);
  if (blockIdx.x * kQueries >= count) return;
  const auto load = [&](int32_t first, int32_t stage) {
    if (first < count) load_stage<2 * kSteps, kThreads>(args, first, count, shared.ring[stage]);
    commit_copies();
  };
  for (int32_t stage = 0; stage < kStages - 1; ++stage) load(stage * kKeys, stage);
  const int32_t first_row = blockIdx.x * kQueries + warp_index() * 16;
  Tile<64, 64>& queries = shared.queries[uniform(warp_index() / 4)];
#pragma unroll
  for (int32_t column = 0; column < 64; column += 16)
    store_left(queries, warp_index() % 4 * 16, column,
               load_queries(args, first_row, column, count));
  const Left last_columns = load_queries(args, first_row, 64, count);

  const float scale = scale_of(args);
  Band<kOctets> band;
  RingPosition<kStages> at;
#pragma unroll 1
  for (int32_t first = 0; first < count; first += kKeys, at.advance()) {
    const Stage& stage = shared.ring[at.stage];
    await_copies<kStages - 2>();
    publish_writes();
    // This stage has arrived, and every warp has left the one before.
    __syncthreads();
    float scores[kKeys / 8][4];
    begin_products();
#pragma unroll
    for (int32_t column = 0; column < 64; column += 16)
      multiply_async(scores, describe(queries, column), describe(stage.keys, column), column > 0);
    if constexpr (kOctets > 8) multiply_async(scores, last_columns, describe(stage.keys, 64), true);
    commit_products();
    load(first + (kStages - 1) * kKeys, (at.stage == 0 ? kStages : at.stage) - 1);
    await_products<0>();
    pin(scores);

    if (first + kKeys > count) hide_past(count - first, scores);
    band.weigh(scores, scale);
    Left weights[kKeys / 16];
#pragma unroll
    for (int32_t step = 0; step < kKeys / 16; ++step)
      weights[step] = Left::from(scores[2 * step], scores[2 * step + 1]);
    pin(weights);
    pin(band.sums);
    begin_products();
#pragma unroll
    for (int32_t step = 0; step < kKeys / 16; ++step)
      multiply_async(band.sums, weights[step], describe_down(stage.values, step * 16), true);
    commit_products();
    await_products<0>();
    pin(band.sums);
  }
  band.store(args, first_row, count);
#endif
}

}  // namespace reprise::cuda::patch_attention::hopper
