#pragma once

#include "kernels/device/device.h"

namespace reprise::cuda {

/// Host memory that has the same address on the GPU. Any thread may call it. Throws OutOfMemory.
Buffer allocate_pinned(size_t bytes);

}  // namespace reprise::cuda
