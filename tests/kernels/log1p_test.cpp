#include "kernels/support/log1p.h"

#include <gtest/gtest.h>

namespace reprise {
namespace {

TEST(LogOfOnePlus, IsWithinOneUnitOfFloat64AtEveryScale) {
  constexpr uint32_t kStride = 4099;
  for (uint32_t bits = 0; bits < std::bit_cast<uint32_t>(-1.0F); bits += kStride) {
    const auto x = std::bit_cast<float>(bits);
    if (!std::isfinite(x)) continue;
    const double exact = std::log1p(double{x});
    const auto size = static_cast<float>(std::abs(exact));
    ASSERT_NEAR(log_of_one_plus(x), exact, std::nextafter(size, INFINITY) - size) << x;
  }
}

}  // namespace
}  // namespace reprise
