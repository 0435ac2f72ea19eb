#include "kernels/device/cuda/host_copy.cuh"
#include "kernels/stream_pages/stream_pages.h"

namespace reprise::cuda {
namespace {

__global__ __launch_bounds__(kCopyThreads) void stream_pages(
    const __grid_constant__ StreamPagesArgs args) {
  await_inputs();
  const bool fetches = args.phase != StreamPagesArgs::Phase::kStore;
  const int32_t pieces = pieces_in(args.bytes);
  const int64_t items = int64_t{args.count()} * pieces;
  for (int64_t item = blockIdx.x; item < items; item += gridDim.x) {
    const StreamedPage page = args.step.table->streamed[static_cast<int32_t>(item / pieces)];
    if (fetches && !page.is_read) continue;
    std::byte* host = page.host + args.offset;
    auto* place = args.pages.at<std::byte>(page.place);
    copy_piece(fetches ? place : host, fetches ? host : place, args.bytes, item % pieces);
  }
}

}  // namespace

void launch(const Gpu& gpu, const StreamPagesArgs& args) {
  const Gpu where = args.phase == StreamPagesArgs::Phase::kFetch   ? beside(gpu)
                    : args.phase == StreamPagesArgs::Phase::kAwait ? after_fork(gpu)
                                                                   : gpu;
  enqueue(where, stream_pages, {dim3(kCopyBlocks), kCopyThreads}, args);
}

}  // namespace reprise::cuda
