#include "kernels/support/pinned_math.h"

#include <bit>

#include <gtest/gtest.h>

#include "kernels/support/random.h"

namespace reprise {
namespace {

/// Of a million results, with arguments of every scale and both signs.
uint64_t digest_of(float (*function)(float)) {
  constexpr uint32_t kStride = 4099;
  uint64_t digest = 0;
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += kStride) {
    const float result = function(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    digest = scramble(digest + (std::isnan(result) ? 1 : std::bit_cast<uint32_t>(result)));
  }
  return digest;
}

// The digests were taken of glibc 2.36's own functions.
TEST(PinnedMath, FloatsHaveTheReleasedBits) {
  EXPECT_EQ(digest_of(pinned::exp), 0x85F397A47AC0B284U);
  EXPECT_EQ(digest_of(pinned::log), 0x10890AAEA8DB8935U);
  EXPECT_EQ(digest_of([](float x) { return x > -1 ? pinned::log1p(x) : 0; }), 0x86CC216D44438096U);
  EXPECT_EQ(digest_of([](float x) { return pinned::sin_cos(x).sine; }), 0xA7480D8BFE95AE18U);
  EXPECT_EQ(digest_of([](float x) { return pinned::sin_cos(x).cosine; }), 0xAA0D9233B64A0818U);
}

TEST(PinnedMath, Log1pIsWithinOneUnitOfFloat64AtEveryScale) {
  constexpr uint32_t kStride = 4099;
  for (uint32_t bits = 0; bits < std::bit_cast<uint32_t>(-1.0F); bits += kStride) {
    const auto x = std::bit_cast<float>(bits);
    if (!std::isfinite(x)) continue;
    const double exact = std::log1p(double{x});
    const auto size = static_cast<float>(std::abs(exact));
    ASSERT_NEAR(pinned::log1p(x), exact, std::nextafter(size, INFINITY) - size) << x;
  }
}

TEST(PinnedMath, DoublesAgreeWithTheHostsWithinRounding) {
  for (int32_t i = 0; i < 500; ++i) {
    const double x = UniformStream{1, -30, 30}.at(i);
    EXPECT_DOUBLE_EQ(pinned::exp(x), std::exp(x));
    EXPECT_DOUBLE_EQ(pinned::log(x * x), std::log(x * x));
    EXPECT_DOUBLE_EQ(pinned::pow(1e7, x / 30), std::pow(1e7, x / 30));
  }
}

TEST(PinnedMath, TakesWhatMaskedAndBrokenLogitsGive) {
  EXPECT_EQ(pinned::exp(-INFINITY), 0);
  EXPECT_EQ(pinned::exp(-2e30), 0);
  EXPECT_EQ(pinned::exp(double{INFINITY}), INFINITY);
  EXPECT_EQ(pinned::log(0.0), -INFINITY);
  EXPECT_TRUE(std::isnan(pinned::log(double{NAN})));
}

}  // namespace
}  // namespace reprise
