#pragma once

#include <cuda_runtime_api.h>

#include "kernels/device/cuda/fork.h"
#include "kernels/linear/activations.h"
#include "kernels/support/rows.h"

namespace reprise::cuda {

/// What a block may use on every card from sm_80 on.
inline constexpr size_t kPortableSharedBytes = 99 * 1024;
/// Of a Hopper multiprocessor. Each block takes 1 KB more than it asks for.
inline constexpr size_t kHopperSharedBytes = 227 * 1024;

/// Where kernels are launched, and which forms of them.
struct Gpu {
  cudaStream_t stream = nullptr;
  int32_t multiprocessors = 0;
  /// Allows wgmma, TMA and programmatic dependent launch.
  bool hopper = false;
  /// For work within a step that runs beside the rest.
  Fork* fork = nullptr;
  ActivationTable activations;
};

struct LaunchShape {
  dim3 grid;
  int32_t threads = 0;
  size_t shared_bytes = 0;
  /// Blocks in a cluster, along x.
  int32_t cluster = 1;
};

/// Throws an Error that names `action` unless `status` is success.
void check(cudaError_t status, const char* action);

/// On Hopper the kernel may start before its predecessor ends: see `await_inputs`.
void enqueue(const Gpu& gpu, const void* kernel, const LaunchShape& shape, void** arguments);

template <typename... Parameters>
void enqueue(const Gpu& gpu, void (*kernel)(Parameters...), const LaunchShape& shape,
             std::type_identity_t<Parameters>... arguments) {
  void* pointers[] = {static_cast<void*>(&arguments)...};
  enqueue(gpu, reinterpret_cast<const void*>(kernel), shape, pointers);
}

}  // namespace reprise::cuda
