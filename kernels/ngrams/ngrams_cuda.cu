#include "kernels/device/cuda/block_sum.cuh"
#include "kernels/device/cuda/gpu.h"
#include "kernels/ngrams/ngrams.h"
#include "kernels/residual_streams/residual_streams.h"

namespace reprise::cuda {
namespace {

constexpr int32_t kNgramThreads = 128;

__global__ __launch_bounds__(kNgramThreads) void hash_ngrams(
    const __grid_constant__ NgramEmbedArgs args, int32_t* wanted) {
  await_inputs();
  const int32_t heads = args.hash.heads();
  const int32_t count = args.step.table->rows.count * heads;
  const int32_t index = blockIdx.x * kNgramThreads + threadIdx.x;
  if (index == 0) wanted[0] = count;
  if (index >= count) return;
  wanted[1 + index] = args.table_row(index / heads, index % heads);
  if (index % heads == 0) args.keep_token(index / heads);
}

__device__ int32_t own_column() { return (blockIdx.y * kNgramThreads + threadIdx.x) * kVector; }

__global__ __launch_bounds__(kNgramThreads) void fetch_ngrams(const int32_t* live,
                                                              const Bf16* values, Rows<Bf16> y) {
  await_inputs();
  const int32_t row = blockIdx.x;
  if (row >= *live || own_column() >= y.width) return;
  copy_vector(y[row] + own_column(), values + int64_t{row} * y.width + own_column());
}

// The grid is rows × streams, with one vector for each thread.
__global__ __launch_bounds__(kMaxStreamWidth /
                             kVector) void ngram_gate(const __grid_constant__ NgramGateArgs args) {
  await_inputs();
  const int32_t row = blockIdx.x;
  if (row >= *args.rows.live) return;
  const bool has_columns = threadIdx.x * kVector < args.value.width;
  const int32_t within = has_columns ? threadIdx.x * kVector : 0;
  const int32_t column = blockIdx.y * args.value.width + within;
  const Vector key = Vector::load(args.key[row] + column);
  const Vector query = Vector::load(args.query[row] + column);
  Vector values = Vector::load(args.value[row] + within);
  float product = 0;
  for (int32_t i = 0; i < kVector; ++i) product = fmaf(key[i], query[i], product);
  const float share = sigmoid(args.gate_of(sum_block(has_columns ? product : 0)));
  for (float& value : values.values) value *= share;
  if (has_columns) values.store(args.y[row] + column);
}

__global__ __launch_bounds__(kNgramThreads) void ngram_conv(
    const __grid_constant__ NgramConvArgs args) {
  await_inputs();
  const Section<StepRow>& rows = args.step.table->rows;
  const int32_t row = blockIdx.x;
  const int32_t column = own_column();
  if (row >= rows.count || column >= args.y.width) return;
  const Vector streams = Vector::load(args.streams[row] + column);
  const Vector gated = Vector::load(args.gated[row] + column);
  Vector sums = {};
#pragma unroll 4
  for (int32_t tap = 0; tap < args.taps; ++tap) {
    const Bf16* from = args.input_of(row, tap);
    const Vector input = from != nullptr ? Vector::load(from + column) : Vector{};
    for (int32_t i = 0; i < kVector; ++i)
      sums[i] = fmaf(args.weight[(column + i) * args.taps + tap], input[i], sums[i]);
  }
  for (int32_t i = 0; i < kVector; ++i) sums[i] = streams[i] + (gated[i] + silu(sums[i]));
  sums.store(args.y[row] + column);
  if (const BlockId store = rows[row].window_store; store != kNoBlock)
    copy_vector(args.kept_rows.at<Bf16>(store) + column, args.x[row] + column);
}

LaunchShape by_vectors(const Step& step, int32_t width) {
  return {dim3(step.bucket, divide_up(width, kNgramThreads * kVector)), kNgramThreads};
}

}  // namespace

// The host's turn is a node of the graph. So it serves tokens that only the device knows yet, such
// as drafts, and a table that no device could reach.
void launch(const Gpu& gpu, const NgramEmbedArgs& args) {
  enqueue(gpu, hash_ngrams,
          {dim3(divide_up(args.step.bucket * args.hash.heads(), kNgramThreads)), kNgramThreads},
          args, args.table->wanted);
  check(cudaLaunchHostFunc(
            gpu.stream, [](void* table) { static_cast<TableReader*>(table)->read(); }, args.table),
        "queue a reading of the n-gram table");
  enqueue(gpu, fetch_ngrams, by_vectors(args.step, args.y.width), args.step.rows().live,
          args.table->values, args.y);
}

void launch(const Gpu& gpu, const NgramGateArgs& args) {
  enqueue(gpu, ngram_gate,
          {dim3(args.rows.capacity, args.y.width / args.value.width),
           round_up(args.value.width / kVector, kWarp)},
          args);
}

void launch(const Gpu& gpu, const NgramConvArgs& args) {
  enqueue(gpu, ngram_conv, by_vectors(args.step, args.y.width), args);
}

}  // namespace reprise::cuda
