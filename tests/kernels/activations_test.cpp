// Products that quantise their input to 8 bits.

#include <cmath>
#include <cstring>
#include <numeric>

#include "kernels/linear/int8_math.h"
#include "kernels/support/e4m3.h"
#include "tests/kernels/product.h"
#include "tests/kernels/stored.h"
#include "tests/support/back_end.h"
#include "tests/support/refusal.h"

namespace reprise {
namespace {

using enum WeightEncoding;
/// Each pair is a live count and a capacity. They pick the forms of the kernel.
using Counts = std::initializer_list<std::pair<int32_t, int32_t>>;

std::vector<WeightEncoding> integer_encodings() {
  std::vector<WeightEncoding> all = packed_encodings();
  std::erase_if(all, [](auto each) { return narrow_activations_of(each) != Activations::kInt8; });
  return all;
}

/// Every 16 columns have a magnitude of their own, so a scale in the wrong place shows.
Grid uneven_tokens(int32_t count, int32_t columns) {
  Grid x = random_grid(1, count, columns);
  for (int32_t token = 0; token < count; ++token) {
    for (int32_t i = 0; i < columns; ++i) x[token][i] *= 1 << random_bits(token, i / 16) % 4;
  }
  return x;
}

/// `round(value, least, greatest)` gives what a value becomes in a block with those two.
template <typename Round>
Grid product_in_blocks(Grid x, const Grid& weights, int32_t block_columns, const Round& round) {
  Grid y;
  for (Row& token : x) {
    for (auto block = token.begin(); block != token.end(); block += block_columns) {
      const std::span values(block, block_columns);
      const auto [least, greatest] = std::ranges::minmax(values);
      for (double& value : values) value = round(value, least, greatest);
    }
    Row& sums = y.emplace_back();
    for (const Row& row : weights)
      sums.push_back(std::inner_product(row.begin(), row.end(), token.begin(), 0.0));
  }
  return y;
}

int8::BlockScale block_between(float least, float greatest) {
  return {int8::in_order(to_bf16(least).bits), int8::in_order(to_bf16(greatest).bits)};
}

double through_int8(float value, float least, float greatest) {
  const int8::BlockScale block = block_between(least, greatest);
  return double{block.scale()} * block.code(value) + block.centre();
}

double through_fp8(float value, float least, float greatest) {
  const float largest = std::max(-least, greatest);
  return double{e4m3_to_float(to_e4m3(value * (kLargestE4m3 / largest)))} * largest / kLargestE4m3;
}

TEST(Int8Math, EveryValueIsWithinHalfAStepOfItsCode) {
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    const float magnitude = std::ldexp(1.0F, static_cast<int>(seed % 120) - 60);
    const Row values = random_row(seed, 32, (seed % 3 == 0 ? 0.9F : -0.1F) * magnitude, magnitude);
    const auto [least, greatest] = std::ranges::minmax(values);
    EXPECT_EQ(block_between(least, greatest).code(least), -127);
    EXPECT_EQ(block_between(least, greatest).code(greatest), 127);
    for (const double value : values)
      ASSERT_NEAR(through_int8(value, least, greatest), value, (greatest - least) / 508) << seed;
  }
  EXPECT_EQ(through_int8(-3, -3, -3), -3);
}

TEST(Int8Math, GatesLikeSilu) {
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    const float gate = to_float(Bf16{static_cast<uint16_t>(bits)});
    if (!(std::abs(gate) < 1e6)) continue;
    ASSERT_NEAR(int8::gated_output(gate, 3), 3 * silu(gate), 3e-5 * std::abs(silu(gate)) + 1e-30)
        << gate;
  }
  EXPECT_TRUE(std::isnan(int8::gated_output(NAN, 1)));
}

TEST(ActivationTable, GivesEachEncodingOnlyWhatServesIt) {
  const auto choices = [](std::string_view option, ProductUnits units) {
    const ActivationTable table(option, units);
    return std::array{table.of(kBf16), table.of(kQ4K), table.of(kFp8), table.of(kFp8G32)};
  };
  constexpr Activations kPlain = Activations::kBf16;
  const std::array none = {kPlain, kPlain, kPlain, kPlain};
  const std::array integers = {kPlain, Activations::kInt8, kPlain, kPlain};
  const std::array floats = {kPlain, kPlain, Activations::kFp8, kPlain};
  EXPECT_EQ(choices("", ProductUnits::kHopper), none);
  EXPECT_EQ(choices("bf16", ProductUnits::kVectorCpu), none);
  EXPECT_EQ(choices("int8", ProductUnits::kHopper), integers);
  EXPECT_EQ(choices("fp8", ProductUnits::kHopper), floats);
  EXPECT_EQ(choices("auto", ProductUnits::kHopper), floats);
  EXPECT_EQ(choices("auto", ProductUnits::kVectorCpu), integers);
  EXPECT_EQ(choices("auto", ProductUnits::kPortableCpu), none);
  EXPECT_EQ(choices("auto", ProductUnits::kPortableGpu), none);
  EXPECT_REFUSED(choices("fp8", ProductUnits::kPortableGpu), "needs a Hopper GPU");
  EXPECT_REFUSED(choices("int4", ProductUnits::kHopper), "it must be bf16, fp8, int8 or auto");
}

class Int8 : public BackEndTest {
 protected:
  DeviceOptions device_options() const override {
    DeviceOptions options = BackEndTest::device_options();
    options.activations = "int8";
    return options;
  }

  /// The other device takes all of `x` in one product, and this one takes its first rows.
  template <typename T = Bf16>
  void expect_like_another_device(Stored& stored, const Grid& x, Counts counts, bool gated = false,
                                  const Row& bias = {}) {
    const Grid all = product_on<T>(*other_, x, static_cast<int32_t>(x.size()),
                                   matrices_.upload(*other_, stored, gated), bias);
    const Matrix matrix = matrices_.upload(device(), stored, gated);
    for (const auto& [live, capacity] : counts) {
      EXPECT_TRUE(
          same_bits(product_on<T>(device(), {x.begin(), x.begin() + live}, capacity, matrix, bias),
                    {all.begin(), all.begin() + live}))
          << name_of(matrix.encoding) << ", " << matrix.rows << " x " << matrix.columns << ", "
          << live << " of " << capacity << " tokens";
    }
  }

  /// A CPU is compared with the portable forms, and a GPU with the quickest of its host.
  std::unique_ptr<Device> other_ =
      open_device({.kind = DeviceKind::kCpu,
                   .kernels = GetParam().starts_with("cpu") ? "portable" : "auto",
                   .activations = "int8"});
  StoredMatrices matrices_;
};
REPRISE_ON_EVERY_BACK_END(Int8);

TEST_P(Int8, MultipliesTheRoundedInputByEachEncoding) {
  for (const WeightEncoding encoding : integer_encodings()) {
    Stored stored(encoding, 83, columns_for(encoding, 3));
    const Grid x = uneven_tokens(5, stored.shape.columns);
    EXPECT_TRUE(rows_near(product_on<float>(device(), x, 8, matrices_.upload(device(), stored), {}),
                          product_in_blocks(x, stored.unrounded,
                                            form_of(encoding).scales.group_columns(), through_int8),
                          kFp32Error))
        << name_of(encoding);
  }
}

TEST_P(Int8, HasTheSameBitsOnEveryDeviceAndForAnyRowCount) {
  for (const WeightEncoding encoding : integer_encodings()) {
    Stored stored(encoding, 83, columns_for(encoding, 5));
    expect_like_another_device<float>(stored, uneven_tokens(23, stored.shape.columns),
                                      {{0, 8}, {1, 8}, {7, 8}, {13, 16}, {23, 32}}, false,
                                      random_row(3, 83));
  }
}

TEST_P(Int8, GatesWithTheSameBits) {
  for (const WeightEncoding encoding : {kQ8_0, kQ4K}) {
    Stored stored(encoding, 144, columns_for(encoding, 2));
    expect_like_another_device(stored, uneven_tokens(270, stored.shape.columns),
                               {{3, 8}, {33, 64}, {270, 384}}, true);
  }
}

TEST_P(Int8, KeepsItsBitsInLargeProducts) {
  if (device().kind() == DeviceKind::kCpu) GTEST_SKIP() << "only a GPU has a form for these";
  for (const WeightEncoding encoding : integer_encodings()) {
    Stored stored(encoding, 4112, columns_for(encoding, 2));
    expect_like_another_device(stored, uneven_tokens(601, stored.shape.columns),
                               {{20, 640}, {601, 640}}, encoding != kQ6K);
  }
}

TEST_P(Int8, NoSumOverflowsAtTheLargestCodes) {
  for (const WeightEncoding encoding : {kQ4_0, kQ5_0, kQ6K, kQ8_0, kIq4Nl}) {
    Stored stored(encoding, 16, 256);
    const Codec codec = codec_of(encoding);
    std::ranges::fill(stored.bytes, std::byte{encoding == kQ8_0 ? uint8_t{0x7F} : uint8_t{0xFF}});
    constexpr uint16_t kHalfOne = 0x3C00;
    for (size_t at = codec.scale_byte; at < stored.bytes.size(); at += codec.block_bytes)
      std::memcpy(&stored.bytes[at], &kHalfOne, sizeof(kHalfOne));
    // Codes of ±127 and ±120, which have the largest nibbles. Two columns set each block's range.
    Grid x;
    for (const double code : {127, -127, 120, -120}) {
      Row& row = x.emplace_back(256, as_bf16(code / 127));
      for (int32_t i = 0; i < 256; i += 16) row[i] = -(row[i + 1] = 1);
    }
    expect_like_another_device<float>(stored, x, {{1, 8}, {4, 8}});
  }
}

TEST_P(Int8, ARowThatIsNotFiniteSpoilsOnlyItself) {
  Stored stored(kQ4K, 32, 256);
  const Matrix matrix = matrices_.upload(device(), stored);
  Grid x = uneven_tokens(5, 256);
  const Grid clean = product_on<float>(device(), x, 8, matrix, {});
  x[0][7] = NAN;
  x[1][200] = -INFINITY;
  x[2] = Row(256, 0);
  const Grid y = product_on<float>(device(), x, 8, matrix, {});
  for (const int32_t token : {0, 1})
    EXPECT_TRUE(std::ranges::all_of(y[token], [](double sum) { return std::isnan(sum); }));
  EXPECT_EQ(y[2], Row(32, 0));
  EXPECT_TRUE(same_bits({y[3], y[4]}, {clean[3], clean[4]}));
}

TEST_P(Int8, GatesAcrossTwoEncodings) {
  Stored gate(kQ4K, 72, 512);
  Stored up(kQ6K, 72, 512);
  const Matrix matrix{matrices_.upload(device(), gate).data, 144, 512, true, kQ4K, {},
                      matrices_.upload(device(), up).data,   kQ6K};
  const Grid x = uneven_tokens(13, 512);
  Grid expected = product_on(device(), x, 16, matrix.gate_half(), {});
  const Grid ups = product_on(device(), x, 16, matrix.up_half(), {});
  for (size_t token = 0; token < x.size(); ++token) {
    std::ranges::transform(expected[token], ups[token], expected[token].begin(),
                           [](float a, float b) { return as_bf16(int8::gated_output(a, b)); });
  }
  EXPECT_TRUE(same_bits(product_on(device(), x, 16, matrix, {}), expected));
}

class Fp8 : public BackEndTest {
 protected:
  DeviceOptions device_options() const override {
    DeviceOptions options = BackEndTest::device_options();
    options.activations = "auto";
    return options;
  }
  void SetUp() override {
    BackEndTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    if (device().product_units() != ProductUnits::kHopper) GTEST_SKIP() << "it needs Hopper";
  }

  StoredMatrices matrices_;
};
INSTANTIATE_TEST_SUITE_P(, Fp8, testing::Values("cuda_auto"),
                         [](const auto& named) { return named.param; });

TEST_P(Fp8, MultipliesTheRoundedInput) {
  // The tensor cores keep some 14 bits of a block's sum. Rounding x costs 2.5%.
  constexpr double kAccumulatorError = 1e-3;
  Stored stored(kFp8, 83, 1408);
  const Grid x = uneven_tokens(21, 1408);
  EXPECT_TRUE(rows_near(product_on<float>(device(), x, 32, matrices_.upload(device(), stored), {}),
                        product_in_blocks(x, stored.unrounded, 128, through_fp8),
                        kAccumulatorError));
}

TEST_P(Fp8, HasTheSameBitsForAnyRowCount) {
  const Counts counts = {{0, 8}, {1, 8}, {13, 16}, {50, 64}, {107, 128}, {250, 256}, {600, 640}};
  for (const auto& [rows, columns] : {std::pair{144, 2688}, {4112, 640}, {24'016, 256}}) {
    Stored stored(kFp8, rows, columns);
    const Grid x = uneven_tokens(rows > 5000 ? 600 : 2300, columns);
    const auto expect_same = [&]<typename T>(T, const Matrix& matrix) {
      const Grid all = product_on<T>(device(), x, 2560, matrix, {});
      for (const auto& [live, capacity] : counts) {
        // The last rows, so that each also changes its place.
        EXPECT_TRUE(
            same_bits(product_on<T>(device(), {x.end() - live, x.end()}, capacity, matrix, {}),
                      {all.end() - live, all.end()}))
            << rows << " x " << columns << ", " << live << " of " << capacity << " tokens";
      }
    };
    expect_same(Bf16{}, matrices_.upload(device(), stored, true));
    expect_same(0.0F, matrices_.upload(device(), stored));
  }
}

}  // namespace
}  // namespace reprise
