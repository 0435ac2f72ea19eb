#pragma once

#include <memory>
#include <string>

#include <gtest/gtest.h>

#include "kernels/device/device.h"

namespace reprise {

/// Runs a test on each back end. One that this machine lacks is skipped, unless it is CUDA and
/// REPRISE_REQUIRE_CUDA is set.
class BackEndTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  virtual DeviceOptions device_options() const;
  Device& device() const { return *device_; }

 private:
  std::unique_ptr<Device> device_;
};

}  // namespace reprise

#define REPRISE_ON_EVERY_BACK_END(suite)                                                   \
  INSTANTIATE_TEST_SUITE_P(                                                                \
      , suite,                                                                             \
      testing::Values("cpu_portable", "cpu_avx2_plain", "cpu_avx2_vnni", "cpu_avx512_dot", \
                      "cpu_avx512_fma", "cuda_portable", "cuda_auto"),                     \
      [](const auto& named) { return named.param; })
