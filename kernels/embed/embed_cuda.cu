#include "kernels/device/cuda/gpu.h"
#include "kernels/embed/embed.h"
#include "kernels/linear/matrix_cuda.cuh"
#include "kernels/linear/packed_strips.h"

namespace reprise::cuda {
namespace {

constexpr int32_t kThreads = 256;

__device__ void copy_embedding(const Bf16* from, float* to, int32_t width) {
  for (int32_t at = threadIdx.x * kVector; at < width; at += kThreads * kVector)
    Vector::load(from + at).store(to + at);
}

__global__ void embed(const __grid_constant__ EmbedArgs args) {
  await_inputs();
  const Section<StepRow>& rows = args.step.table->rows;
  const int32_t row = blockIdx.x;
  if (row >= rows.count) return;
  if (rows[row].embedding != nullptr)
    return copy_embedding(rows[row].embedding, args.y[row], args.y.width);
  const TokenId token = args.token_of(rows[row]);
  for (int32_t at = threadIdx.x * kVector; at < args.y.width; at += kThreads * kVector) {
    Vector::load(element_at(args.table, token, at)).store(args.y[row] + at);
  }
}

// Four threads decode a tile, as the four lanes that have the token's row in a product would.
template <WeightEncoding kEncoding>
__global__ void embed_packed(const __grid_constant__ EmbedArgs args, StripLayout layout) {
  share_codebook<kEncoding>();
  await_inputs();
  const Section<StepRow>& rows = args.step.table->rows;
  const int32_t row = blockIdx.x;
  if (row >= rows.count) return;
  if (rows[row].embedding != nullptr)
    return copy_embedding(rows[row].embedding, args.y[row], args.y.width);
  const TokenId token = args.token_of(rows[row]);
  const int32_t lane = token % 8 * 4 + threadIdx.x % 4;
  // A warp decodes together, so lanes past the last tile load that one and store nothing.
  const int32_t tiles = round_up(layout.tiles, kWarp / 4);
  for (int32_t tile = threadIdx.x / 4; tile < tiles; tile += kThreads / 4) {
    LaneTile<kEncoding> packed;
    packed.load(layout, layout.band(args.table, token / kStripRows), min(tile, layout.tiles - 1),
                lane);
    packed.decode([&](int32_t step, int32_t part, uint32_t pair) {
      const int32_t column = tile * kTileColumns + step * 16 + part / 2 * 8 + lane % 4 * 2;
      if (part % 2 == token % kStripRows / 8 && column < args.y.width)
        *reinterpret_cast<float2*>(args.y[row] + column) = unpack(pair);
    });
  }
}

}  // namespace

void launch(const Gpu& gpu, const EmbedArgs& args) {
  const LaunchShape shape{dim3(args.step.bucket), kThreads};
  if (!args.table.is_packed()) return enqueue(gpu, embed, shape, args);
  with_form(args.table.encoding, [&]<WeightEncoding kEncoding>() {
    enqueue(gpu, embed_packed<kEncoding>, shape, args, StripLayout(args.table));
  });
}

}  // namespace reprise::cuda
