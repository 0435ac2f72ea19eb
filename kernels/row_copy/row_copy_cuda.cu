#include "kernels/device/cuda/gpu.h"
#include "kernels/device/cuda/thread.cuh"
#include "kernels/row_copy/row_copy.h"

namespace reprise::cuda {
namespace {

constexpr int32_t kThreads = 256;

__device__ void copy_bytes(std::byte* to, const std::byte* from, size_t bytes) {
  for (size_t at = threadIdx.x * kVectorBytes; at < bytes; at += kThreads * kVectorBytes) {
    copy_vector(to + at, from + at);
  }
}

__global__ void gather(const __grid_constant__ GatherArgs args) {
  await_inputs();
  const StepTable& table = *args.step.table;
  const int32_t row = blockIdx.x;
  if (row >= table.slice_count) return;
  copy_bytes(args.to[row], args.from[table.outputs[table.slice_first + row].row], args.to.width);
}

__global__ void splice(const __grid_constant__ SpliceArgs args) {
  await_inputs();
  const Section<KvSplice>& splices = args.step.table->splices;
  const int32_t strips = args.strips.count;
  for (int64_t item = blockIdx.x; item < int64_t{splices.count} * strips; item += gridDim.x) {
    const KvSplice one = splices[static_cast<int32_t>(item / strips)];
    const int64_t offset = args.offset_of(one, item % strips);
    copy_bytes(args.pages.at<std::byte>(one.to) + offset,
               args.pages.at<std::byte>(one.from) + offset, args.bytes_of(one));
    for (auto strip = static_cast<int32_t>(item % strips);
         strip < args.strips.scale_count && threadIdx.x < one.rows; strip += strips) {
      const int32_t at = strip * kPageRows + one.first_row + threadIdx.x;
      args.scales_of(one.to)[at] = args.scales_of(one.from)[at];
    }
  }
}

}  // namespace

void launch(const Gpu& gpu, const GatherArgs& args) {
  enqueue(gpu, gather, {dim3(args.step.bucket), kThreads}, args);
}

void launch(const Gpu& gpu, const SpliceArgs& args) {
  enqueue(gpu, splice, {dim3(4 * gpu.multiprocessors), kThreads}, args);
}

}  // namespace reprise::cuda
