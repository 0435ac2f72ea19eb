#include "kernels/device/cuda/gpu.h"
#include "kernels/device/cuda/thread.cuh"
#include "kernels/elementwise/elementwise.h"

namespace reprise::cuda {
namespace {

constexpr int32_t kThreads = 128;

// The grid is rows × groups of columns, with one vector for each thread.
LaunchShape shape_for(RowCount rows, int32_t width) {
  return {dim3(rows.capacity, divide_up(width, kThreads * kVector)), kThreads};
}

__device__ int32_t own_column() {
  return static_cast<int32_t>(blockIdx.y * kThreads + threadIdx.x) * kVector;
}

__global__ void add(const __grid_constant__ AddArgs args) {
  await_inputs();
  const int32_t row = blockIdx.x;
  const int32_t column = own_column();
  if (row >= *args.rows.live || column >= args.x.width) return;
  Vector sum = Vector::load(args.x[row] + column);
  const Vector addend = Vector::load(args.addend[row] + column);
  for (int32_t i = 0; i < kVector; ++i) sum[i] += addend[i];
  sum.store(args.sum[row] + column);
}

__global__ void add_constant(const __grid_constant__ AddConstantArgs args) {
  await_inputs();
  const int32_t row = blockIdx.x;
  const int32_t column = own_column();
  if (row >= *args.rows.live || column >= args.x.width) return;
  Vector sum = Vector::load(args.x[row] + column);
  const Vector values = Vector::load(args.values + column);
  for (int32_t i = 0; i < kVector; ++i) sum[i] += values[i];
  sum.store(args.sum[row] + column);
}

__global__ void gelu(const __grid_constant__ GeluArgs args) {
  await_inputs();
  const int32_t row = blockIdx.x;
  const int32_t column = own_column();
  if (row >= *args.rows.live || column >= args.x.width) return;
  Vector y = Vector::load(args.x[row] + column);
  for (float& value : y.values)
    value *= args.is_exact ? normcdff(value) : sigmoid(gelu_logit(value));
  y.store(args.y[row] + column);
}

__global__ void gate(const __grid_constant__ GateArgs args) {
  await_inputs();
  const int32_t row = blockIdx.x;
  const int32_t column = own_column();
  if (row >= *args.rows.live || column >= args.x.width) return;
  Vector y = Vector::load(args.x[row] + column);
  const Vector gates = Vector::load(args.gate[row] + column);
  for (int32_t i = 0; i < kVector; ++i)
    y[i] *= args.function == GateArgs::Function::kSilu ? silu(gates[i]) : sigmoid(gates[i]);
  y.store(args.y[row] + column);
}

__global__ void scale(const __grid_constant__ ScaleArgs args) {
  await_inputs();
  const int32_t row = blockIdx.x;
  if (row >= *args.rows.live) return;
#pragma unroll
  for (int32_t i = 0; i < kVector; ++i) {
    const int32_t column = (blockIdx.y * kVector + i) * kThreads + threadIdx.x;
    if (column < args.x.width)
      args.y[row][column] = narrow(widen(args.x[row][column]) * args.factor);
    if (column < args.x_fp32.width)
      args.y_fp32[row][column] = args.x_fp32[row][column] * args.factor;
  }
}

}  // namespace

void launch(const Gpu& gpu, const ScaleArgs& args) {
  enqueue(gpu, scale, shape_for(args.rows, args.x ? args.x.width : args.x_fp32.width), args);
}

void launch(const Gpu& gpu, const AddArgs& args) {
  enqueue(gpu, add, shape_for(args.rows, args.x.width), args);
}

void launch(const Gpu& gpu, const AddConstantArgs& args) {
  enqueue(gpu, add_constant, shape_for(args.rows, args.x.width), args);
}

void launch(const Gpu& gpu, const GeluArgs& args) {
  enqueue(gpu, gelu, shape_for(args.rows, args.x.width), args);
}

void launch(const Gpu& gpu, const GateArgs& args) {
  enqueue(gpu, gate, shape_for(args.rows, args.x.width), args);
}

}  // namespace reprise::cuda
