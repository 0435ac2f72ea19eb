#include "tests/support/back_end.h"

#include <algorithm>
#include <cstdlib>

#include "kernels/support/error.h"

namespace reprise {

DeviceOptions BackEndTest::device_options() const {
  const std::string& name = GetParam();
  std::string kernels = name.substr(name.find('_') + 1);
  std::ranges::replace(kernels, '_', '-');
  return {.kind = name.starts_with("cuda") ? DeviceKind::kCuda : DeviceKind::kCpu,
          .kernels = kernels};
}

void BackEndTest::SetUp() {
  try {
    device_ = open_device(device_options());
  } catch (const Error& error) {
    const bool is_required = device_options().kind == DeviceKind::kCuda &&
                             std::getenv("REPRISE_REQUIRE_CUDA") != nullptr;
    if (is_required) FAIL() << error.what();
    GTEST_SKIP() << error.what();
  }
}

}  // namespace reprise
