#include <algorithm>

#include "kernels/device/cuda/gpu.h"
#include "kernels/device/cuda/thread.cuh"
#include "kernels/norm/norm.h"

namespace reprise::cuda {
namespace {

constexpr int32_t kMostThreads = 1024;
constexpr int32_t kVectorsEach = kMaxNormWidth / kVector / kMostThreads;

// One block for each row. Its size, and so the order of the sum, depends on the width alone.
__global__ __launch_bounds__(kMostThreads) void norm(const __grid_constant__ NormArgs args) {
  __shared__ float warp_squares[kWarp];
  const int32_t row = blockIdx.x;
  const int32_t width = args.x.width;
  const auto column = [](int32_t i) -> int32_t { return (i * blockDim.x + threadIdx.x) * kVector; };

  Vector weights[kVectorsEach];
#pragma unroll
  for (int32_t i = 0; i < kVectorsEach; ++i) {
    if (column(i) < width) weights[i] = Vector::load(args.weight + column(i));
  }
  await_inputs();
  // The row's loads do not wait for this one.
  const int32_t live = *args.rows.live;

  Vector sums[kVectorsEach] = {};
#pragma unroll
  for (int32_t i = 0; i < kVectorsEach; ++i) {
    if (column(i) >= width) break;
    sums[i] = Vector::load(args.x[row] + column(i));
    if (!args.addend) continue;
    const Vector addend = Vector::load(args.addend[row] + column(i));
    for (int32_t j = 0; j < kVector; ++j) sums[i][j] += addend[j];
  }
  if (row >= live) return;
  float squares = 0;
  for (const Vector& sum : sums) squares = sum.add_squares(squares);
  squares = sum_lanes(squares);
  if (lane_index() == 0) warp_squares[warp_index()] = squares;
  __syncthreads();
  squares = sum_lanes(lane_index() * kWarp < blockDim.x ? warp_squares[lane_index()] : 0);
  const float scale = rsqrtf(squares / static_cast<float>(width) + args.epsilon);

#pragma unroll
  for (int32_t i = 0; i < kVectorsEach; ++i) {
    if (column(i) >= width) break;
    if (args.sum) sums[i].store(args.sum[row] + column(i));
    for (int32_t j = 0; j < kVector; ++j) {
      sums[i][j] = sums[i][j] * scale * (args.weight_offset + weights[i][j]);
    }
    sums[i].store(args.y[row] + column(i));
  }
}

}  // namespace

void launch(const Gpu& gpu, const NormArgs& args) {
  const int32_t threads = round_up(divide_up(args.x.width, kVector * kVectorsEach), kWarp);
  enqueue(gpu, norm, {dim3(args.rows.capacity), threads}, args);
}

}  // namespace reprise::cuda
