#include "kernels/device/cuda/fork.h"

#include <utility>

#include "kernels/device/cuda/gpu.h"

namespace reprise::cuda {

Fork::Fork() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  stream_.reset(stream);
  cudaEvent_t fence = nullptr;
  check(cudaEventCreateWithFlags(&fence, cudaEventDisableTiming), "create an event");
  fence_.reset(fence);
}

cudaStream_t Fork::begin(cudaStream_t main) {
  order(main, stream_.get());
  is_open_ = true;
  return stream_.get();
}

void Fork::end(cudaStream_t main) {
  if (std::exchange(is_open_, false)) order(stream_.get(), main);
}

void Fork::order(cudaStream_t earlier, cudaStream_t later) const {
  check(cudaEventRecord(fence_.get(), earlier), "record an event");
  check(cudaStreamWaitEvent(later, fence_.get()), "order two streams");
}

}  // namespace reprise::cuda
