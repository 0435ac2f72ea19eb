#include "kernels/device/cuda/gpu.h"
#include "kernels/device/cuda/thread.cuh"
#include "kernels/patches/patches.h"

namespace reprise::cuda {
namespace {

// Each kernel has a block for each row.
constexpr int32_t kThreads = 256;

__global__ void patches(const __grid_constant__ PatchesArgs args) {
  await_inputs();
  const int32_t patch = blockIdx.x;
  if (patch >= *args.rows.live) return;
  auto* pairs = reinterpret_cast<uint32_t*>(args.y[patch]);
  for (int32_t i = threadIdx.x; 2 * i < args.y.width; i += kThreads)
    pairs[i] = pack(args.value(patch, 2 * i), args.value(patch, 2 * i + 1));
}

__global__ void add_positions(const __grid_constant__ AddPositionsArgs args) {
  await_inputs();
  const int32_t patch = blockIdx.x;
  if (patch >= *args.rows.live) return;
  const auto down = args.between(args.grid.row_of(patch), args.grid.rows);
  const auto across = args.between(args.grid.column_of(patch), args.grid.columns);
  for (int32_t i = threadIdx.x; i < args.x.width; i += kThreads)
    args.sum[patch][i] = args.x[patch][i] + args.position(down, across, i);
}

// A thread turns two neighbouring pairs, so it reads all that it overwrites.
__global__ void patch_rope(const __grid_constant__ PatchRopeArgs args) {
  __shared__ float2 turns[kMaxPatchHeadSize / 2];
  const int32_t patch = blockIdx.x;
  const int32_t half_words = args.head_size / 4;
  if (threadIdx.x < 2 * half_words)
    sincosf(args.angle(patch, threadIdx.x), &turns[threadIdx.x].y, &turns[threadIdx.x].x);
  __syncthreads();
  await_inputs();
  if (patch >= *args.rows.live) return;
  const auto* x = reinterpret_cast<const uint32_t*>(args.x[patch]);
  auto* y = reinterpret_cast<uint32_t*>(args.y[patch]);
  for (int32_t i = threadIdx.x; i < args.rotated_width() / 4; i += kThreads) {
    const int32_t word = i % half_words;
    const int32_t at = 2 * (i - word) + word;
    const float2 first = unpack(x[at]);
    const float2 second = unpack(x[at + half_words]);
    const float2 even = turns[2 * word];
    const float2 odd = turns[2 * word + 1];
    y[at] = pack(first.x * even.x - second.x * even.y, first.y * odd.x - second.y * odd.y);
    y[at + half_words] =
        pack(second.x * even.x + first.x * even.y, second.y * odd.x + first.y * odd.y);
  }
  if (x == y) return;
  for (int32_t i = args.rotated_width() / 2 + threadIdx.x; i < args.x.width / 2; i += kThreads)
    y[i] = x[i];
}

__global__ void merge_patches(const __grid_constant__ MergePatchesArgs args) {
  await_inputs();
  const int32_t row = blockIdx.x;
  if (row >= *args.rows.live) return;
  for (int32_t at = threadIdx.x * kVector; at < args.y.width; at += kThreads * kVector)
    copy_vector(args.y[row] + at,
                args.x[kMergedPatches * row + at / args.x.width] + at % args.x.width);
}

}  // namespace

void launch(const Gpu& gpu, const PatchesArgs& args) {
  enqueue(gpu, patches, {dim3(args.rows.capacity), kThreads}, args);
}

void launch(const Gpu& gpu, const AddPositionsArgs& args) {
  enqueue(gpu, add_positions, {dim3(args.rows.capacity), kThreads}, args);
}

void launch(const Gpu& gpu, const PatchRopeArgs& args) {
  enqueue(gpu, patch_rope, {dim3(args.rows.capacity), kThreads}, args);
}

void launch(const Gpu& gpu, const MergePatchesArgs& args) {
  enqueue(gpu, merge_patches, {dim3(args.rows.capacity), kThreads}, args);
}

}  // namespace reprise::cuda
