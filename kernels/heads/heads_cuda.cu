#include "kernels/device/cuda/gpu.h"
#include "kernels/heads/heads.cuh"
#include "kernels/heads/heads.h"
#include "kernels/kv/encoding.cuh"

namespace reprise::cuda {
namespace {

constexpr int32_t kWarps = 8;

// A block has one row, and its warps share out the heads.
template <typename Map>
__device__ void map_heads(const Heads& heads, const Map& map) {
  const int32_t row = blockIdx.x;
  const int32_t column = lane_index() * kVector;
  for (int32_t first = warp_index() * heads.size; first < heads.x.width;
       first += kWarps * heads.size) {
    Vector x = column < heads.size ? Vector::load(heads.x[row] + first + column) : Vector{};
    map(x);
    if (column < heads.size) x.store(heads.y[row] + first + column);
  }
}

__global__ void head_norm(const __grid_constant__ HeadNormArgs args) {
  await_inputs();
  if (blockIdx.x >= *args.rows.live) return;
  map_heads(args.heads, [&](Vector& x) {
    normalise_head(x, args.heads.size, args.weight, args.weight_offset, args.epsilon);
  });
}

__global__ void rope(const __grid_constant__ RopeArgs args) {
  __shared__ Rotation<kWarps> rotation;
  await_inputs();
  const Section<StepRow>& rows = args.step.table->rows;
  if (blockIdx.x >= rows.count) return;
  rotation.prepare(args, rows[blockIdx.x].position, rows[blockIdx.x].shift);
  map_heads(args.heads, [&](Vector& x) { rotation.apply(x, args.pairs); });
}

__global__ void hadamard(const __grid_constant__ HadamardArgs args) {
  await_inputs();
  if (blockIdx.x >= *args.rows.live) return;
  map_heads(args.heads, [&](Vector& x) { rotate(x, args.heads.size); });
}

}  // namespace

void launch(const Gpu& gpu, const HeadNormArgs& args) {
  enqueue(gpu, head_norm, {dim3(args.rows.capacity), kWarps * kWarp}, args);
}

void launch(const Gpu& gpu, const RopeArgs& args) {
  enqueue(gpu, rope, {dim3(args.step.bucket), kWarps * kWarp}, args);
}

void launch(const Gpu& gpu, const HadamardArgs& args) {
  enqueue(gpu, hadamard, {dim3(args.rows.capacity), kWarps * kWarp}, args);
}

}  // namespace reprise::cuda
