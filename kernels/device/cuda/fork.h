#pragma once

#include <memory>

#include <cuda_runtime_api.h>

namespace reprise::cuda {

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

/// A second stream that runs beside the main one, also within a capture.
class Fork {
 public:
  Fork();

  /// Returns the stream. What is given to it follows the work on `main` so far.
  cudaStream_t begin(cudaStream_t main);
  /// Later work on `main` follows what the fork was given.
  void end(cudaStream_t main);

 private:
  void order(cudaStream_t earlier, cudaStream_t later) const;

  Owned<cudaStream_t> stream_{nullptr, cudaStreamDestroy};
  Owned<cudaEvent_t> fence_{nullptr, cudaEventDestroy};
  bool is_open_ = false;
};

}  // namespace reprise::cuda
