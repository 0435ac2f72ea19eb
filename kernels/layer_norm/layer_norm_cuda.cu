#include "kernels/device/cuda/gpu.h"
#include "kernels/device/cuda/thread.cuh"
#include "kernels/layer_norm/layer_norm.h"

namespace reprise::cuda {
namespace {

constexpr int32_t kWarps = 4;
constexpr int32_t kVectorsEach = kMaxLayerNormWidth / kVector / kWarp;

// An image has thousands of short rows, so a warp takes one and keeps it in registers.
__global__ __launch_bounds__(kWarps* kWarp) void layer_norm(
    const __grid_constant__ LayerNormArgs args) {
  await_inputs();
  const int32_t row = blockIdx.x * kWarps + warp_index();
  if (row >= *args.rows.live) return;
  const int32_t width = args.x.width;
  const auto column = [](int32_t i) { return (i * kWarp + lane_index()) * kVector; };

  Vector x[kVectorsEach] = {};
  float sum = 0;
#pragma unroll
  for (int32_t i = 0; i < kVectorsEach; ++i) {
    if (column(i) < width) x[i] = Vector::load(args.x[row] + column(i));
    for (const float value : x[i].values) sum += value;
  }
  const float mean = sum_lanes(sum) / static_cast<float>(width);
  float squares = 0;
#pragma unroll
  for (int32_t i = 0; i < kVectorsEach; ++i) {
    for (float& value : x[i].values) value -= mean;
    if (column(i) < width) squares = x[i].add_squares(squares);
  }
  const float scale = rsqrtf(sum_lanes(squares) / static_cast<float>(width) + args.epsilon);
#pragma unroll
  for (int32_t i = 0; i < kVectorsEach; ++i) {
    if (column(i) >= width) break;
    const Vector weight = Vector::load(args.weight + column(i));
    const Vector bias = Vector::load(args.bias + column(i));
    for (int32_t j = 0; j < kVector; ++j) x[i][j] = fmaf(x[i][j] * scale, weight[j], bias[j]);
    x[i].store(args.y[row] + column(i));
  }
}

}  // namespace

void launch(const Gpu& gpu, const LayerNormArgs& args) {
  enqueue(gpu, layer_norm, {dim3(divide_up(args.rows.capacity, kWarps)), kWarps * kWarp}, args);
}

}  // namespace reprise::cuda
