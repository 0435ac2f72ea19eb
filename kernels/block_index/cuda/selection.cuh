#pragma once

// Picks a row's best key blocks. It finds the least score that is picked digit by digit, and then
// lists the blocks that reach it. No score is negative or NaN, so their bits have their order.

#include "kernels/block_index/cuda/scores.cuh"

namespace reprise::cuda::block_index {

inline constexpr int32_t kPickWarps = 16;
inline constexpr int32_t kPickThreads = kPickWarps * kWarp;
inline constexpr int32_t kDigits = 256;

/// All greater scores are picked, and the first `equals` of those that have these bits.
struct Threshold {
  uint32_t bits;
  int32_t equals;
};

/// One warp adds the digit at `shift` to the threshold, given how many candidates have each.
__device__ inline void add_digit(Threshold& threshold, const int32_t (&counts)[kDigits],
                                 int32_t shift) {
  constexpr int32_t kEach = kDigits / kWarp;
  const int32_t top = kDigits - 1 - lane_index() * kEach;
  int32_t own = 0;
  for (int32_t i = 0; i < kEach; ++i) own += counts[top - i];
  const int32_t wanted = threshold.equals;
  int32_t above = running_sum(own) - own;
  for (int32_t digit = top; digit > top - kEach; above += counts[digit--]) {
    if (above < wanted && wanted <= above + counts[digit])
      threshold = {threshold.bits | static_cast<uint32_t>(digit) << shift, wanted - above};
  }
}

__device__ inline Threshold find_threshold(const uint32_t* scores, int32_t count, int32_t wanted) {
  __shared__ int32_t counts[kDigits];
  __shared__ Threshold threshold;
  if (threadIdx.x == 0) threshold = {0, wanted};
  for (int32_t shift = 24; shift >= 0; shift -= 8) {
    if (threadIdx.x < kDigits) counts[threadIdx.x] = 0;
    __syncthreads();
    const uint32_t known = threshold.bits;
#pragma unroll 8
    for (int32_t i = threadIdx.x; i < count; i += kPickThreads) {
      if (const uint32_t digit = (scores[i] ^ known) >> shift; digit < kDigits)
        atomicAdd(&counts[digit], 1);
    }
    __syncthreads();
    if (warp_index() == 0) add_digit(threshold, counts, shift);
    __syncthreads();
  }
  return threshold;
}

/// A block for each row of the slice.
static __global__ __launch_bounds__(kPickThreads) void pick(
    const __grid_constant__ PickBlocksArgs args, Slice slice) {
  __shared__ int2 warp_counts[kPickWarps];
  const Section<StepRow>& rows = args.step.table->rows;
  const int32_t row = slice.first_row + blockIdx.x;
  await_inputs();
  if (row >= rows.count) return;
  const int32_t full = args.blocks.full_at(rows[row].position);
  float* picked = args.picked[row];
  if (full <= args.picked.width) {
    for (int32_t i = threadIdx.x; i < args.picked.width; i += kPickThreads)
      picked[i] = static_cast<float>(i < full ? i : 0);
    return;
  }
  const auto* scores = reinterpret_cast<const uint32_t*>(slice.scores + blockIdx.x * slice.pitch);
  const Threshold threshold = find_threshold(scores, full, args.picked.width);

  // Each warp takes a stretch of blocks, and counts what lies before it first.
  const int32_t each = round_up(divide_up(full, kPickWarps), kWarp);
  const int32_t first = warp_index() * each;
  const int32_t end = min(first + each, full);
  int2 before = {};
#pragma unroll 8
  for (int32_t i = first + lane_index(); i < end; i += kWarp)
    before = {before.x + (scores[i] > threshold.bits), before.y + (scores[i] == threshold.bits)};
  before = {static_cast<int32_t>(__reduce_add_sync(kWholeWarp, before.x)),
            static_cast<int32_t>(__reduce_add_sync(kWholeWarp, before.y))};
  if (lane_index() == 0) warp_counts[warp_index()] = before;
  __syncthreads();
  before = lane_index() < warp_index() ? warp_counts[lane_index()] : int2{};
  before = {static_cast<int32_t>(__reduce_add_sync(kWholeWarp, before.x)),
            static_cast<int32_t>(__reduce_add_sync(kWholeWarp, before.y))};

  const uint32_t lower_lanes = (1U << lane_index()) - 1;
#pragma unroll 4
  for (int32_t start = first; start < end; start += kWarp) {
    const int32_t block = start + lane_index();
    const uint32_t own = scores[min(block, end - 1)];
    const bool is_greater = block < end && own > threshold.bits;
    const bool is_equal = block < end && own == threshold.bits;
    const uint32_t greater = __ballot_sync(kWholeWarp, is_greater);
    const uint32_t equal = __ballot_sync(kWholeWarp, is_equal);
    const int32_t equals_before = before.y + __popc(equal & lower_lanes);
    if (is_greater || (is_equal && equals_before < threshold.equals)) {
      picked[before.x + __popc(greater & lower_lanes) + min(equals_before, threshold.equals)] =
          static_cast<float>(block);
    }
    before = {before.x + __popc(greater), before.y + __popc(equal)};
  }
}

}  // namespace reprise::cuda::block_index
