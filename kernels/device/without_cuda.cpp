#include "kernels/device/back_ends.h"
#include "kernels/support/error.h"

namespace reprise {

std::string why_no_cuda() { return "this build has no CUDA back end"; }

bool sees_gpu() { return false; }

std::unique_ptr<Device> open_cuda_device(const DeviceOptions&) { throw Error(why_no_cuda()); }

}  // namespace reprise
