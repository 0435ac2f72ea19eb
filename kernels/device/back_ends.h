#pragma once

#include "kernels/device/device.h"

namespace reprise {

std::unique_ptr<Device> open_cpu_device(const DeviceOptions& options);
std::unique_ptr<Device> open_cuda_device(const DeviceOptions& options);

}  // namespace reprise
