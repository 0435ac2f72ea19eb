#include "kernels/device/cuda/block_sum.cuh"
#include "kernels/device/cuda/gpu.h"
#include "kernels/residual_streams/residual_streams.h"

namespace reprise::cuda {
namespace {

constexpr int32_t kColumnThreads = 128;

// The grid is rows × streams, with one vector for each thread.
__global__ __launch_bounds__(kMaxStreamWidth / kVector) void stream_norm(
    const __grid_constant__ StreamNormArgs args) {
  const int32_t row = blockIdx.x;
  const int32_t width = args.stream_width();
  const bool has_columns = threadIdx.x * kVector < width;
  const int32_t within = has_columns ? threadIdx.x * kVector : 0;
  const int32_t column = blockIdx.y * width + within;
  const Vector weight = Vector::load(args.weight + column);
  await_inputs();
  // The row's loads do not wait for this one.
  const int32_t live = *args.rows.live;
  const int32_t from = args.x.width() == width ? within : column;
  Vector values =
      args.x.bf16 ? Vector::load(args.x.bf16[row] + from) : Vector::load(args.x.fp32[row] + from);
  if (args.addend) {
    const float gate = args.gates ? args.gates[row][blockIdx.y] : 0;
    const Vector addend = Vector::load(args.addend[row] + within);
    const float factor = args.gates ? 2 * sigmoid(gate / static_cast<float>(args.streams)) : 1;
    for (int32_t i = 0; i < kVector; ++i) values[i] = fmaf(factor, addend[i], values[i]);
  }
  if (row >= live) return;
  const float squares = sum_block(has_columns ? values.add_squares() : 0);
  if (!has_columns) return;
  if (args.sum.bf16) values.store(args.sum.bf16[row] + column);
  if (args.sum.fp32) values.store(args.sum.fp32[row] + column);
  const float scale = rsqrtf(squares / static_cast<float>(width) + args.epsilon);
  for (int32_t i = 0; i < kVector; ++i)
    values[i] = values[i] * scale * (args.weight_offset + weight[i]);
  values.store(args.y[row] + column);
}

__global__ __launch_bounds__(kColumnThreads) void scaled_silu(
    const __grid_constant__ ScaledSiluArgs args) {
  await_inputs();
  const int32_t row = blockIdx.x;
  const int32_t column = (blockIdx.y * kColumnThreads + threadIdx.x) * kVector;
  if (column >= args.y.width) return;
  Vector values = Vector::load(args.x[row] + column);
  for (float& value : values.values) value = silu(value * args.factor);
  if (row < *args.rows.live) values.store(args.y[row] + column);
}

__global__ __launch_bounds__(kColumnThreads) void mix_streams(
    const __grid_constant__ MixStreamsArgs args) {
  await_inputs();
  const int32_t row = blockIdx.x;
  const int32_t column = (blockIdx.y * kColumnThreads + threadIdx.x) * kVector;
  if (column >= args.y.width) return;
  const int32_t live = *args.rows.live;
  Vector sums = {};
#pragma unroll 4
  for (int32_t stream = 0; stream < args.streams(); ++stream) {
    const Vector values = Vector::load(args.x[row] + stream * args.y.width + column);
    const Vector logits = Vector::load(args.logits[row] + stream * args.y.width + column);
    for (int32_t i = 0; i < kVector; ++i) sums[i] = fmaf(values[i], sigmoid(logits[i]), sums[i]);
  }
  const float share = 1 / static_cast<float>(args.streams());
  for (float& sum : sums.values) sum *= share;
  if (row < live) sums.store(args.y[row] + column);
}

LaunchShape by_columns(RowCount rows, int32_t width) {
  return {dim3(rows.capacity, divide_up(width, kColumnThreads * kVector)), kColumnThreads};
}

}  // namespace

void launch(const Gpu& gpu, const StreamNormArgs& args) {
  enqueue(gpu, stream_norm,
          {dim3(args.rows.capacity, args.streams), round_up(args.stream_width() / kVector, kWarp)},
          args);
}

void launch(const Gpu& gpu, const ScaledSiluArgs& args) {
  enqueue(gpu, scaled_silu, by_columns(args.rows, args.y.width), args);
}

void launch(const Gpu& gpu, const MixStreamsArgs& args) {
  enqueue(gpu, mix_streams, by_columns(args.rows, args.y.width), args);
}

}  // namespace reprise::cuda
