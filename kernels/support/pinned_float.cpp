// The constants, the ranges and the order of the operations all decide bits.

#include <array>
#include <bit>
#include <numbers>
#include <utility>

#include "kernels/support/pinned_math.h"

namespace reprise::pinned {
namespace {

constexpr int32_t kFractionBits = 23;
/// Added to a float's bits, it doubles the float.
constexpr int32_t kOne = 1 << kFractionBits;

constexpr int32_t kOctaveSteps = 32;
constexpr auto kStepRatios = [] {
  std::array<double, kOctaveSteps> ratios{};
  for (int32_t step = 0; step < kOctaveSteps; ++step) {
    const long double exponent = step * std::numbers::ln2_v<long double> / kOctaveSteps;
    long double series = 1;
    for (int32_t term = 24; term > 0; --term) series = 1 + series * exponent / term;
    ratios[step] = static_cast<double>(series);
  }
  return ratios;
}();

/// Near the middle of one of 16 spans from 0.7 to 1.4.
struct Centre {
  double inverse;
  double logarithm;
};
constexpr Centre kCentres[] = {
    {0x1.661ec79f8f3bep0, -0x1.57bf7808caadep-2}, {0x1.571ed4aaf883dp0, -0x1.2bef0a7c06ddbp-2},
    {0x1.49539f0f010b0p0, -0x1.01eae7f513a67p-2}, {0x1.3c995b0b80385p0, -0x1.b31d8a68224e9p-3},
    {0x1.30d190c8864a5p0, -0x1.6574f0ac07758p-3}, {0x1.25e227b0b8ea0p0, -0x1.1aa2bc79c8100p-3},
    {0x1.1bb4a4a1a343fp0, -0x1.a4e76ce8c0e5ep-4}, {0x1.12358f08ae5bap0, -0x1.1973c5a611cccp-4},
    {0x1.0953f419900a7p0, -0x1.252f438e10c1ep-5}, {1, 0},
    {0x1.e608cfd9a47acp-1, 0x1.aa5aa5df25984p-5}, {0x1.ca4b31f026aa0p-1, 0x1.c5e53aa362eb4p-4},
    {0x1.b2036576afce6p-1, 0x1.526e57720db08p-3}, {0x1.9c2d163a1aa2dp-1, 0x1.bc2860d224770p-3},
    {0x1.886e6037841edp-1, 0x1.1058bc8a07ee1p-2}, {0x1.767dcf5534862p-1, 0x1.4043057b6ee09p-2},
};

/// An angle as whole quarter turns, and a rest of at most half a one either way.
struct Quarters {
  uint32_t whole;
  double rest;
};

Quarters quarters_of(float angle) {
  if (angle < 120) {
    const auto whole = (static_cast<uint32_t>(angle * 0x1.45f306dc9c883p23) + (1 << 23)) >> 24;
    // In two parts, each product with π/2 is exact.
    return {whole, (angle - whole * 0x1.921fb544p0) - whole * 0x1.0b46p-34};
  }
  // In fixed point, with 62 bits after it. The digits of 2/π before the 96 that are taken would
  // only add whole turns.
  constexpr uint8_t kDigits[] = {0,    0,    0,    0xA2, 0xF9, 0x83, 0x6E, 0x4E, 0x44,
                                 0x15, 0x29, 0xFC, 0x27, 0x57, 0xD1, 0xF5, 0x34, 0xDD,
                                 0xC0, 0xDB, 0x62, 0x95, 0x99, 0x3C, 0x43, 0x90, 0x41};
  const auto bits = std::bit_cast<uint32_t>(angle);
  const uint32_t power = bits / kOne - 128;
  const uint64_t significand = (bits % kOne + kOne) << power % 8;
  uint64_t words[3] = {};
  for (uint32_t i = 0; i < 12; ++i) words[i / 4] = words[i / 4] << 8 | kDigits[power / 8 + i];
  const uint64_t phase = significand * (words[0] << 32 | words[1]) + (significand * words[2] >> 32);
  const uint64_t whole = (phase + (uint64_t{1} << 61)) >> 62;
  return {static_cast<uint32_t>(whole),
          static_cast<double>(static_cast<int64_t>(phase - (whole << 62))) *
              (std::numbers::pi * 0x1p-63)};
}

}  // namespace

float host_exp(float x) {
  if (x < -0x1.9fe368p6F) return 0;
  if (!(x <= 0x1.62e42ep6F)) return x * INFINITY;
  // x = (whole + rest) · ln 2 / 32. In two parts, each product with 32 / ln 2 is exact.
  const double high = x * 0x1.7154765p5;
  const double low = x * 0x1.5c17fp-26;
  const double whole = (high + low + 0x1.8p52) - 0x1.8p52;
  const double rest = (high - whole) + low;
  const double series = (0x1.c6af84b912394p-20 * rest + 0x1.ebfce50fac4f3p-13) * (rest * rest) +
                        (0x1.62e42ff0c52d6p-6 * rest + 1);
  const auto steps = static_cast<uint64_t>(static_cast<int64_t>(whole) + 1023 * kOctaveSteps);
  const auto octaves = std::bit_cast<double>(steps / kOctaveSteps << 52);
  return static_cast<float>(series * (octaves * kStepRatios[steps % kOctaveSteps]));
}

float host_log(float x) {
  if (x <= 0) return x == 0 ? -INFINITY : NAN;
  if (!std::isfinite(x)) return x;
  // x = 2^power · centre · (1 + rest). As a double, no x is subnormal.
  const auto bits = std::bit_cast<int64_t>(double{x});
  const int64_t place = bits - std::bit_cast<int64_t>(0x1.66p-1);
  const int64_t power = place >> 52;
  const Centre& centre = kCentres[place >> 48 & 15];
  const double rest = std::bit_cast<double>(bits - (power << 52)) * centre.inverse - 1;
  const double square = rest * rest;
  const double series =
      -0x1.00ea348b88334p-2 * square + (0x1.5575b0be00b6ap-2 * rest - 0x1.ffffef20a4123p-2);
  const double coarse = centre.logarithm + static_cast<double>(power) * std::numbers::ln2;
  return static_cast<float>(series * square + (coarse + rest));
}

float host_log1p(float x) {
  constexpr float kLn2High = 6.9313812256e-01F;
  constexpr float kLn2Low = 9.0580006145e-06F;
  constexpr float kSeries[] = {1.4798198640e-01F, 1.5313838422e-01F, 1.8183572590e-01F,
                               2.2222198546e-01F, 2.8571429849e-01F, 4.0000000596e-01F,
                               6.6666668653e-01F};
  constexpr int32_t kFractionOfRootOfTwo = 0x3504F7;
  if (!std::isfinite(x) || std::abs(x) < 0x1p-54F) return x;
  if (std::abs(x) < 0x1p-29F) return x - x * x * 0.5F;

  // 1 + x = 2^power · (1 + rest), with 1 + rest between √½ and √2. `lost` makes up for that sum.
  float rest = x;
  int32_t power = 0;
  float lost = 0;
  bool is_near_a_power = false;
  if (x >= std::bit_cast<float>(0x3ED413D7U) || x < std::bit_cast<float>(0xBE95F61FU)) {
    const float sum = x < 0x1p53F ? 1 + x : x;
    if (x < 0x1p53F) lost = (sum >= 2 ? 1 - (sum - x) : x - (sum - 1)) / sum;
    const auto bits = std::bit_cast<int32_t>(sum);
    const int32_t fraction = bits % kOne;
    const int32_t halved = fraction >= kFractionOfRootOfTwo ? 1 : 0;
    power = bits / kOne - 127 + halved;
    rest = std::bit_cast<float>(bits - power * kOne) - 1;
    is_near_a_power = halved == 1 ? kOne - fraction < 4 : fraction == 0;
  }
  const float high = static_cast<float>(power) * kLn2High;
  const float low = static_cast<float>(power) * kLn2Low + lost;
  const float half_square = 0.5F * rest * rest;
  if (is_near_a_power) {
    const float beyond = half_square * (1 - 2.0F / 3 * rest);
    return power == 0 ? rest - beyond : high - ((beyond - low) - rest);
  }
  const float ratio = rest / (2 + rest);
  float series = 0;
  for (const float term : kSeries) series = ratio * ratio * (term + series);
  const float correction = ratio * (half_square + series);
  return power == 0 ? rest - (half_square - correction)
                    : high - ((half_square - (correction + low)) - rest);
}

SineAndCosine sin_cos(float angle) {
  if (!std::isfinite(angle)) return {NAN, NAN};
  const auto [whole, x] = quarters_of(std::abs(angle));
  const double square = x * x;
  const double cube = square * x;
  const double fourth = square * square;
  auto sine =
      static_cast<float>((x - 0x1.555545995a603p-3 * cube) +
                         cube * square * (0x1.1107605230bc4p-7 - 0x1.994eb3774cf24p-13 * square));
  auto cosine = static_cast<float>(
      ((1 - 0x1.ffffffd0c621cp-2 * square) + 0x1.55553e1068f19p-5 * fourth) +
      fourth * square * (0x1.99343027bf8c3p-16 * square - 0x1.6c087e89a359dp-10));
  if (whole % 2 == 1) sine = std::exchange(cosine, -sine);
  const float sign = whole % 4 < 2 ? 1 : -1;
  return {std::copysign(1.0F, angle) * sign * sine, sign * cosine};
}

}  // namespace reprise::pinned
