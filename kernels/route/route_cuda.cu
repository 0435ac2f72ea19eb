#include "kernels/device/cuda/gpu.h"
#include "kernels/device/cuda/thread.cuh"
#include "kernels/route/route.h"

namespace reprise::cuda {
namespace {

constexpr int32_t kWarps = 4;
static_assert(kMaxUsedExperts <= kWarp);

__device__ uint64_t greatest_of_lanes(uint64_t rank) {
  const auto own = static_cast<uint32_t>(rank >> 32);
  const uint32_t high = __reduce_max_sync(kWholeWarp, own);
  return uint64_t{high} << 32 |
         __reduce_max_sync(kWholeWarp, own == high ? static_cast<uint32_t>(rank) : 0);
}

// A warp for each row, and a lane for each of its chosen experts.
__global__ __launch_bounds__(kWarps* kWarp) void route(const __grid_constant__ RouteArgs args) {
  await_inputs();
  const int32_t row = blockIdx.x * kWarps + warp_index();
  if (row >= args.rows.capacity) return;
  // Only the stores wait for it.
  const int32_t live = *args.rows.live;
  const float* logits = args.logits[row];

  // The usual numbers of experts fit in registers.
  constexpr int32_t kHeld = 8;
  uint64_t held[kHeld];
#pragma unroll
  for (int32_t j = 0; j < kHeld; ++j) {
    const int32_t i = min(lane_index() + j * kWarp, args.logits.width - 1);
    held[j] = rank_of(logits[i], i);
  }
  int32_t expert = 0;
  uint64_t last = UINT64_MAX;
  for (int32_t slot = 0; slot < args.experts.width; ++slot) {
    uint64_t best = 0;
    const auto consider = [&](uint64_t rank) { best = max(best, rank < last ? rank : 0); };
#pragma unroll
    for (const uint64_t rank : held) consider(rank);
#pragma unroll 8
    for (int32_t i = lane_index() + kHeld * kWarp; i < args.logits.width; i += kWarp)
      consider(rank_of(logits[i], i));
    last = greatest_of_lanes(best);
    if (lane_index() == slot) expert = expert_of(last);
  }

  const bool has_slot = lane_index() < args.experts.width;
  const float greatest = __shfl_sync(kWholeWarp, logits[expert], 0);
  const float power = has_slot ? exponential(logits[expert] - greatest) : 0;
  float sum = args.normalises ? power : 0;
  for (int32_t i = lane_index(); !args.normalises && i < args.logits.width; i += kWarp)
    sum += exponential(logits[i] - greatest);
  sum = sum_lanes(sum);
  if (!has_slot || row >= live) return;
  args.experts[row][lane_index()] = static_cast<float>(expert);
  args.shares[row][lane_index()] = power / sum;
}

}  // namespace

void launch(const Gpu& gpu, const RouteArgs& args) {
  enqueue(gpu, route, {dim3(divide_up(args.rows.capacity, kWarps)), kWarps * kWarp}, args);
}

}  // namespace reprise::cuda
