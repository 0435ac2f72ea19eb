#pragma once

#include "kernels/attention/attention.h"
#include "kernels/device/cuda/gpu.h"

namespace reprise::cuda {

// Attention with `picked` keys. Rotated values are left for the caller to turn back.
size_t sparse_workspace_bytes(const Gpu& gpu, const AttentionArgs& args);
void launch_sparse(const Gpu& gpu, const AttentionArgs& args);

}  // namespace reprise::cuda
