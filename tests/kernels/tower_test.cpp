// The kernels of a vision tower, against float64.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "kernels/elementwise/elementwise.h"
#include "kernels/layer_norm/layer_norm.h"
#include "kernels/patch_attention/patch_attention.h"
#include "tests/kernels/grid.h"
#include "tests/support/back_end.h"

namespace reprise {
namespace {

constexpr PatchGrid kImageGrid{6, 10};
constexpr int32_t kImagePatches = kImageGrid.rows * kImageGrid.columns;
constexpr int32_t kPatchCapacity = kImagePatches + 4;

/// The row and the column of each patch, in the order of their numbers.
std::vector<std::pair<int32_t, int32_t>> patch_places() {
  std::vector<std::pair<int32_t, int32_t>> places;
  for (int32_t top = 0; top < kImageGrid.rows; top += 2) {
    for (int32_t left = 0; left < kImageGrid.columns; left += 2) {
      for (int32_t i = 0; i < 4; ++i) places.emplace_back(top + i / 2, left + i % 2);
    }
  }
  return places;
}

/// One head of one query, over all rows of `x`.
Row attend_to_patches(const Grid& x, const Row& query, int32_t first, int32_t size) {
  const size_t width = query.size() / 3;
  Row y(size);
  double mass = 0;
  for (const Row& other : x) {
    const double weight = std::exp(
        std::inner_product(&query[first], &query[first + size], &other[width + first], 0.0) /
        std::sqrt(size));
    for (int32_t i = 0; i < size; ++i) y[i] += weight * other[2 * width + first + i];
    mass += weight;
  }
  for (double& value : y) value /= mass;
  return y;
}

using Tower = BackEndTest;
REPRISE_ON_EVERY_BACK_END(Tower);

TEST_P(Tower, CutsAnImageIntoPatches) {
  constexpr int32_t kSide = 14;
  constexpr int32_t kLine = kSide * kImageGrid.columns;
  std::vector<uint8_t> levels(size_t{kColours} * kSide * kSide * kImagePatches);
  for (size_t i = 0; i < levels.size(); ++i) levels[i] = static_cast<uint8_t>(random_bits(1, i));
  const Buffer pixels = filled(device(), levels.size(), 0);
  device().upload(pixels.get(), levels.data(), levels.size());
  const Row means = {0.5, 0.25, 0.75};
  const Row deviations = {0.5, 0.25, 2};
  const DeviceGrid<float> colours(device(), 2, kColours, {means, deviations});
  const DeviceCount count(device(), kImagePatches, kImagePatches);
  const DeviceGrid<Bf16> y(device(), kPatchCapacity, 2 * kColours * kSide * kSide);
  device().launch(PatchesArgs{count.count, kImageGrid, reinterpret_cast<uint8_t*>(pixels.get()),
                              kSide, 2, colours.rows()[0], colours.rows()[1], y.rows()});

  Grid expected;
  for (const auto& [row, column] : patch_places()) {
    Row& patch = expected.emplace_back();
    for (const int32_t colour : {0, 0, 1, 1, 2, 2}) {
      for (int32_t i = 0; i < kSide * kSide; ++i) {
        const int32_t pixel = (row * kSide + i / kSide) * kLine + column * kSide + i % kSide;
        patch.push_back((levels[kColours * pixel + colour] / 255.0 - means[colour]) /
                        deviations[colour]);
      }
    }
  }
  EXPECT_TRUE(rows_near(y.fetch(kImagePatches), expected, kBf16Error));
}

TEST_P(Tower, StretchesItsTableOfPositionsFromCornerToCorner) {
  constexpr int32_t kSide = 7;
  constexpr int32_t kWidth = 24;
  const Row table = random_row(1, kSide * kSide * kWidth);
  Grid expected = random_grid(2, kImagePatches, kWidth);
  const DeviceGrid<float> x(device(), kPatchCapacity, kWidth, expected);
  const DeviceGrid<float> entries(device(), table);
  const DeviceGrid<float> sum(device(), kPatchCapacity, kWidth);
  const DeviceCount count(device(), kImagePatches, kImagePatches);
  device().launch(
      AddPositionsArgs{count.count, kImageGrid, x.rows(), entries.data(), kSide, sum.rows()});

  const auto share = [](int32_t entry, int32_t patch, int32_t patches) {
    return std::max(1 - std::abs(entry - patch * (kSide - 1.0) / (patches - 1)), 0.0);
  };
  auto own = expected.begin();
  for (const auto& [row, column] : patch_places()) {
    for (int32_t i = 0; i < std::ssize(table); ++i) {
      (*own)[i % kWidth] += table[i] * share(i / kWidth / kSide, row, kImageGrid.rows) *
                            share(i / kWidth % kSide, column, kImageGrid.columns);
    }
    ++own;
  }
  EXPECT_TRUE(rows_near(sum.fetch(kImagePatches), expected, kFp32Error));
}

TEST_P(Tower, TurnsQueriesAndKeysByRowAndColumnInPlace) {
  for (const int32_t size : {64, 72}) {
    const Row frequencies = random_row(1, size / 4, 0, 1);
    Grid expected = random_grid(2, kImagePatches, 3 * 2 * size);
    const DeviceGrid<Bf16> x(device(), kPatchCapacity, 3 * 2 * size, expected);
    const DeviceGrid<float> on_device(device(), frequencies);
    const DeviceCount count(device(), kImagePatches, kImagePatches);
    device().launch(
        PatchRopeArgs{count.count, kImageGrid, size, on_device.data(), x.rows(), x.rows()});

    auto own = expected.begin();
    for (const auto& [row, column] : patch_places()) {
      for (int32_t pair = 0; pair < 4 * size / 2; ++pair) {
        const int32_t i = pair % (size / 2);
        const double angle = (i < size / 4 ? row : column) * frequencies[i % (size / 4)];
        double& a = (*own)[2 * pair - i];
        double& b = (*own)[2 * pair - i + size / 2];
        std::tie(a, b) = std::pair(a * std::cos(angle) - b * std::sin(angle),
                                   b * std::cos(angle) + a * std::sin(angle));
      }
      ++own;
    }
    EXPECT_TRUE(rows_near(x.fetch(kImagePatches), expected, kBf16Error)) << size;
  }
}

TEST_P(Tower, AttendsToAllPatches) {
  // A GPU takes 128 queries through 64 keys at a time.
  for (const auto& [size, grid] : {std::pair{8, PatchGrid{2, 2}},
                                   {64, {8, 16}},
                                   {72, {14, 10}},
                                   {72, {18, 26}},
                                   {kMaxPatchHeadSize, {2, 34}}}) {
    const int32_t patches = grid.rows * grid.columns;
    const Grid values = random_grid(size, patches, 3 * 2 * size, -2, 2);
    const DeviceGrid<Bf16> x(device(), patches + 4, 3 * 2 * size, values);
    const DeviceGrid<Bf16> y(device(), patches + 4, 2 * size);
    const DeviceCount count(device(), patches, patches);
    device().launch(PatchAttentionArgs{count.count, grid, size, x.rows(), y.rows()});

    Grid expected;
    for (const Row& query : values) {
      Row& row = expected.emplace_back(attend_to_patches(values, query, 0, size));
      std::ranges::copy(attend_to_patches(values, query, size, size), std::back_inserter(row));
    }
    EXPECT_TRUE(rows_near(y.fetch(patches), expected, 2 * kBf16Error)) << size;
  }
}

TEST_P(Tower, MergesEachFourPatches) {
  constexpr int32_t kWidth = 72;
  const Grid values = random_grid(1, kImagePatches, kWidth);
  const DeviceGrid<Bf16> x(device(), kPatchCapacity, kWidth, values);
  const DeviceGrid<Bf16> y(device(), kPatchCapacity / 4, 4 * kWidth);
  const DeviceCount count(device(), kPatchCapacity / 4, kImagePatches / 4);
  device().launch(MergePatchesArgs{count.count, x.rows(), y.rows()});
  Grid expected(kImagePatches / 4);
  for (int32_t i = 0; i < kImagePatches; ++i)
    std::ranges::copy(values[i], std::back_inserter(expected[i / 4]));
  EXPECT_TRUE(same_bits(y.fetch(kImagePatches / 4), expected));
}

TEST_P(Tower, NormalisesRowsWhoseMeanIsFarFromZero) {
  constexpr float kLargeEpsilon = 0.05F;
  for (const int32_t width : {8, 1152, kMaxLayerNormWidth}) {
    const Grid factors = random_grid(1, 2, width);
    Grid expected = random_grid(2, 9, width, 99, 103);
    const DeviceGrid<float> x(device(), 12, width, expected);
    const DeviceGrid<float> on_device(device(), 2, width, factors);
    const DeviceGrid<Bf16> y(device(), 12, width);
    const DeviceCount count(device(), 12, 9);
    device().launch(LayerNormArgs{count.count, x.rows(), on_device.rows()[0], on_device.rows()[1],
                                  kLargeEpsilon, y.rows()});
    for (Row& row : expected) {
      const double mean = std::reduce(row.begin(), row.end()) / width;
      for (double& value : row) value -= mean;
      rms_norm(row, factors[0], 0, kLargeEpsilon);
      std::ranges::transform(row, factors[1], row.begin(), std::plus());
    }
    EXPECT_TRUE(rows_near(y.fetch(9), expected, kBf16Error)) << width;
  }
}

TEST_P(Tower, TellsTheTwoGelusApart) {
  constexpr int32_t kWidth = 4304;
  // Around -3 the two differ by a tenth.
  const Grid values = {random_row(1, kWidth, -20, 20), random_row(2, kWidth, -3.5, -2.5)};
  for (const bool is_exact : {false, true}) {
    const DeviceGrid<Bf16> x(device(), 4, kWidth, values);
    const DeviceCount count(device(), 4, 2);
    device().launch(GeluArgs{count.count, is_exact, x.rows(), x.rows()});
    Grid expected = values;
    for (Row& row : expected) {
      for (double& value : row) {
        const double inner =
            std::sqrt(2 / std::numbers::pi) * (value + 0.044715 * std::pow(value, 3));
        value *= (1 + (is_exact ? std::erf(value / std::numbers::sqrt2) : std::tanh(inner))) / 2;
      }
    }
    EXPECT_TRUE(rows_near(x.fetch(2), expected, kBf16Error)) << is_exact;
  }
}

}  // namespace
}  // namespace reprise
