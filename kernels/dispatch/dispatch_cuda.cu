#include <algorithm>

#include "kernels/device/cuda/gpu.h"
#include "kernels/device/cuda/thread.cuh"
#include "kernels/dispatch/dispatch.h"

namespace reprise::cuda {
namespace {

constexpr int32_t kDispatchThreads = 512;
constexpr int32_t kDispatchWarps = kDispatchThreads / kWarp;
constexpr int32_t kCombineThreads = 128;

/// The sums of both members over this lane and those before it.
__device__ int2 running_sums(int2 own) {
#pragma unroll
  for (int32_t distance = 1; distance < kWarp; distance *= 2) {
    const int2 earlier = {__shfl_up_sync(kWholeWarp, own.x, distance),
                          __shfl_up_sync(kWholeWarp, own.y, distance)};
    if (lane_index() >= distance) own = {own.x + earlier.x, own.y + earlier.y};
  }
  return own;
}

/// Adds each expert's first row to `places`, and writes the segments if `table` is set. One warp
/// calls it, and each lane takes a run of experts.
__device__ void lay_out(const int32_t* counts, int32_t* places, int32_t experts,
                        SegmentTable* table) {
  const int32_t each = divide_up(experts, kWarp);
  const int32_t first = lane_index() * each;
  const int32_t end = min(first + each, experts);
  int2 own = {};
  for (int32_t i = first; i < end; ++i) own = {own.x + counts[i], own.y + (counts[i] > 0 ? 1 : 0)};
  const int2 through = running_sums(own);
  int32_t row = through.x - own.x;
  int32_t segment = through.y - own.y;
  for (int32_t i = first; i < end; row += counts[i++]) {
    places[i] += row;
    if (table != nullptr && counts[i] > 0) table->segments()[segment++] = {i, row, row + counts[i]};
  }
  if (table != nullptr && lane_index() == kWarp - 1) *table = {through.x, through.y};
}

// Every block counts all slots, which spares a second launch, and copies the rows of its own share.
__global__ __launch_bounds__(kDispatchThreads) void dispatch(
    const __grid_constant__ DispatchArgs args) {
  int32_t* counts = shared_memory<int32_t[]>();
  // For each expert, where this block puts its next row.
  int32_t* places = counts + args.expert_count;
  for (int32_t i = threadIdx.x; i < 2 * args.expert_count; i += kDispatchThreads) counts[i] = 0;
  __syncthreads();
  await_inputs();
  const int32_t slots = args.table.slots;
  const int32_t all = *args.rows.live * slots;
  const int32_t share = max(divide_up<int32_t>(all, gridDim.x), kDispatchWarps);
  const int32_t first = blockIdx.x * share;
  if (first >= all && blockIdx.x > 0) return;

#pragma unroll 4
  for (int32_t i = threadIdx.x; i < all; i += kDispatchThreads) {
    const int32_t expert = args.expert_in(i / slots, i % slots);
    atomicAdd(&counts[expert], 1);
    if (i < first) atomicAdd(&places[expert], 1);
  }
  __syncthreads();
  if (warp_index() == 0)
    lay_out(counts, places, args.expert_count, blockIdx.x == 0 ? args.table.segments : nullptr);
  __syncthreads();

  for (int32_t i = first + warp_index(); i < min(first + share, all); i += kDispatchWarps) {
    int32_t place = 0;
    if (lane_index() == 0)
      place = args.table.places[i] = atomicAdd(&places[args.expert_in(i / slots, i % slots)], 1);
    const auto* from = reinterpret_cast<const uint4*>(args.x[i / slots]);
    auto* to = reinterpret_cast<uint4*>(args.sorted[__shfl_sync(kWholeWarp, place, 0)]);
    // All loads of a batch go before its stores, which the compiler may not arrange by itself.
    constexpr int32_t kBatch = 8;
    const int32_t vectors = args.x.width / kVector;
    for (int32_t start = lane_index(); start < vectors; start += kBatch * kWarp) {
      uint4 batch[kBatch];
#pragma unroll
      for (int32_t j = 0; j < kBatch; ++j) batch[j] = from[min(start + j * kWarp, vectors - 1)];
#pragma unroll
      for (int32_t j = 0; j < kBatch; ++j) {
        if (start + j * kWarp < vectors) to[start + j * kWarp] = batch[j];
      }
    }
  }
}

// The grid is rows × groups of columns, with one vector for each thread.
__global__ __launch_bounds__(kCombineThreads) void combine(
    const __grid_constant__ CombineArgs args) {
  await_inputs();
  const int32_t row = blockIdx.x;
  const int32_t column = (blockIdx.y * kCombineThreads + threadIdx.x) * kVector;
  // These three loads wait for none of the others. A lane holds one slot for its warp.
  const int32_t live = *args.rows.live;
  const int32_t own_slot = min(lane_index(), args.table.slots - 1);
  const int32_t place = args.table.places[row * args.table.slots + own_slot];
  const float own_share = args.shares[row][own_slot];
  if (row >= live) return;
  Vector sums = {};
  const auto add = [&](float share, const Bf16* values) {
    const Vector terms = Vector::load(values + min(column, args.y.width - kVector));
#pragma unroll
    for (int32_t i = 0; i < kVector; ++i) sums[i] += share * terms[i];
  };
  const float gate = args.shared ? *args.shared_gate[row] : 0;
#pragma unroll 8
  for (int32_t slot = 0; slot < args.table.slots; ++slot) {
    add(__shfl_sync(kWholeWarp, own_share, slot),
        args.sorted[__shfl_sync(kWholeWarp, place, slot)]);
  }
  if (args.shared) add(sigmoid(gate), args.shared[row]);
  if (column < args.y.width) sums.store(args.y[row] + column);
}

}  // namespace

void launch(const Gpu& gpu, const DispatchArgs& args) {
  const int32_t blocks = std::min(divide_up(args.rows.capacity * args.table.slots, kDispatchWarps),
                                  gpu.multiprocessors);
  enqueue(gpu, dispatch, {dim3(blocks), kDispatchThreads, 2 * args.expert_count * sizeof(int32_t)},
          args);
}

void launch(const Gpu& gpu, const CombineArgs& args) {
  const dim3 grid(args.rows.capacity, divide_up(args.y.width, kCombineThreads * kVector));
  enqueue(gpu, combine, {grid, kCombineThreads}, args);
}

}  // namespace reprise::cuda
