#include "kernels/device/cuda/forms.h"
#include "kernels/linear/matrix_cuda.cuh"

namespace reprise::cuda {
namespace {

constexpr int32_t kThreads = 256;

__global__ void embed(const __grid_constant__ EmbedArgs args) {
  await_inputs();
  const Section<StepRow>& rows = args.step.table->rows;
  const int32_t row = blockIdx.x;
  if (row >= rows.count) return;
  const TokenId token = args.token_of(rows[row]);
  for (int32_t at = threadIdx.x * kVector; at < args.y.width; at += kThreads * kVector) {
    Vector::load(element_at(args.table, token, at)).store(args.y[row] + at);
  }
}

}  // namespace

void launch(const Gpu& gpu, const EmbedArgs& args) {
  enqueue(gpu, embed, {dim3(args.step.bucket), kThreads}, args);
}

}  // namespace reprise::cuda
