#include "kernels/device/cuda/host_copy.cuh"
#include "kernels/expert_cache/placing.h"

namespace reprise::cuda {
namespace {

constexpr int32_t kPlacingThreads = 512;

struct WholeBlock {
  template <typename Task>
  __device__ void each(int32_t count, const Task& task) const {
    for (int32_t index = threadIdx.x; index < count; index += kPlacingThreads) task(index);
    __syncthreads();
  }
  __device__ static int32_t next(int32_t& counter) { return atomicAdd(&counter, 1); }
};

__global__ __launch_bounds__(kPlacingThreads) void place_experts(
    const __grid_constant__ PlaceExpertsArgs args) {
  await_inputs();
  Placing(args, WholeBlock(), shared_memory<int32_t[]>()).run();
}

__global__ __launch_bounds__(kCopyThreads) void fetch_experts(
    const __grid_constant__ FetchExpertsArgs args) {
  await_inputs();
  if (args.phase == FetchExpertsArgs::Phase::kAwait) return;
  const int32_t count = *args.work.fetch_count;
  int64_t offset = 0;
  // The blocks go on from part to part in turn, so that none gets the last piece of each.
  int32_t item = blockIdx.x;
  for (int32_t i = 0; i < args.memory.part_count; ++i) {
    const ExpertMemory::Part& part = args.memory.parts[i];
    const int32_t pieces = pieces_in(part.bytes);
    for (; item < count * pieces; item += gridDim.x) {
      const ExpertFetch fetch = args.work.fetches[item / pieces];
      copy_piece(args.memory.at(fetch.place) + offset, part.host + fetch.expert * part.bytes,
                 part.bytes, item % pieces);
    }
    item -= count * pieces;
    offset += part.bytes;
  }
}

__global__ void set_expert_slot(const __grid_constant__ SetExpertSlotArgs args) {
  await_inputs();
  for (int32_t layer = threadIdx.x; layer < args.layers; layer += blockDim.x) args.apply(layer);
}

}  // namespace

void launch(const Gpu& gpu, const PlaceExpertsArgs& args) {
  enqueue(
      gpu, place_experts,
      {dim3(1), kPlacingThreads, Placing<WholeBlock>::scratch_words(args.books) * sizeof(int32_t)},
      args);
}

void launch(const Gpu& gpu, const FetchExpertsArgs& args) {
  if (args.phase == FetchExpertsArgs::Phase::kAwait)
    return enqueue(after_fork(gpu), fetch_experts, {dim3(1), kWarp}, args);
  enqueue(args.phase == FetchExpertsArgs::Phase::kBeside ? beside(gpu) : gpu, fetch_experts,
          {dim3(kCopyBlocks), kCopyThreads}, args);
}

void launch(const Gpu& gpu, const SetExpertSlotArgs& args) {
  enqueue(gpu, set_expert_slot, {dim3(1), 2 * kWarp}, args);
}

}  // namespace reprise::cuda
