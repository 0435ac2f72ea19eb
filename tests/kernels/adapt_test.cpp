#include "kernels/adapt/adapt.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "kernels/elementwise/elementwise.h"
#include "tests/kernels/grid.h"
#include "tests/support/back_end.h"

namespace reprise {
namespace {

constexpr int32_t kAdaptedRows = 40;
constexpr StepLimits kAdaptLimits{.rows = 64, .runs = 8};

double dot(const Row& a, const Row& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// An adapter whose site 0 is empty. At site 1, its second panel skips the first step of the rank.
class SeededAdapter {
 public:
  SeededAdapter(Device& device, int32_t rank, int32_t inputs, int32_t outputs)
      : a_(random_grid(rank, rank, inputs, -0.2F, 0.2F)),
        b_(random_grid(rank + 1, outputs, rank, -0.2F, 0.2F)) {
    AdapterSite site{.a_offset = bytes_.size(), .rank = rank};
    for (const Row& row : a_) append(row);
    std::vector<AdapterPanel> panels;
    for (int32_t first = 0; first < outputs; first += kAdapterPanelOutputs) {
      const int32_t skipped = first == kAdapterPanelOutputs ? 1 : 0;
      panels.push_back({bytes_.size(), skipped, rank / kRankStep - skipped});
      for (int32_t step = 0; step < rank / kRankStep; ++step) {
        for (int32_t output = first; output < first + kAdapterPanelOutputs; ++output) {
          Row absent(rank);
          const auto terms = std::span(output < outputs ? b_[output] : absent)
                                 .subspan(step * kRankStep, kRankStep);
          step < skipped ? void(std::ranges::fill(terms, 0)) : append(terms);
        }
      }
    }
    site.panels_offset = bytes_.size();
    std::ranges::copy(std::as_bytes(std::span(panels)), std::back_inserter(bytes_));
    std::memcpy(&bytes_[sizeof(site)], &site, sizeof(site));
    memory_ = filled(device, bytes_.size(), 0);
    device.upload(memory_.get(), bytes_.data(), bytes_.size());
  }

  AdapterTile tile(int32_t first, int32_t count, int32_t stride) const {
    AdapterTile made{memory_.get(), count};
    for (int32_t i = 0; i < count; ++i) made.rows[i] = first + i * stride;
    return made;
  }

  void add_to(Row& y, const Row& x) const {
    Row shrunk;
    for (const Row& row : a_) shrunk.push_back(as_bf16(dot(row, x)));
    for (size_t i = 0; i < y.size(); ++i) y[i] += dot(b_[i], shrunk);
  }

 private:
  void append(std::span<const double> values) {
    for (const double value : values) {
      const Bf16 rounded = to_bf16(static_cast<float>(value));
      std::ranges::copy(std::as_bytes(std::span(&rounded, 1)), std::back_inserter(bytes_));
    }
  }

  Grid a_;
  Grid b_;
  std::vector<std::byte> bytes_ = std::vector<std::byte>(2 * sizeof(AdapterSite));
  Buffer memory_;
};

class Adapt : public BackEndTest {
 protected:
  template <typename Element>
  Grid adapted(const Grid& x, const Grid& y, std::vector<AdapterTile> tiles, int32_t site = 1) {
    const StepPlan plan{.rows = std::vector<StepRow>(x.size()), .adapter_tiles = std::move(tiles)};
    const DeviceStep step(device(), plan, kAdaptLimits, kAdaptLimits.rows);
    const DeviceGrid<Bf16> input(device(), kAdaptLimits.rows, std::ssize(x[0]), x);
    const DeviceGrid<Element> output(device(), kAdaptLimits.rows, std::ssize(y[0]), y);
    AdaptArgs args{step.step, site, input.rows()};
    std::get<Rows<Element>&>(std::tie(args.y, args.y_fp32)) = output.rows();
    const Buffer workspace = filled(device(), device().workspace_bytes(args) + 16, 0xFF);
    args.workspace = workspace.get();
    device().launch(args);
    return output.fetch(kAdaptedRows);
  }
};
REPRISE_ON_EVERY_BACK_END(Adapt);

TEST_P(Adapt, AgreesWithFloat64AndLeavesOtherRowsAlone) {
  for (const auto& [inputs, outputs] : {std::pair{8, 12}, {200, 136}, {2056, 330}, {6408, 72}}) {
    const SeededAdapter small(device(), kRankStep, inputs, outputs);
    const SeededAdapter large(device(), 5 * kRankStep, inputs, outputs);
    const Grid x = random_grid(1, kAdaptedRows, inputs);
    const Grid y = random_grid(2, kAdaptedRows, outputs);
    const std::vector tiles = {small.tile(0, 16, 2), large.tile(1, 9, 2), small.tile(32, 1, 1)};
    Grid expected = y;
    for (int32_t row = 0; row <= 32; row += 2) small.add_to(expected[row], x[row]);
    for (int32_t row = 1; row <= 17; row += 2) large.add_to(expected[row], x[row]);

    const Grid actual = adapted<Bf16>(x, y, tiles);
    EXPECT_TRUE(rows_near(actual, expected, kBf16Error)) << inputs;
    EXPECT_TRUE(rows_near(adapted<float>(x, y, tiles), expected, kBf16Error)) << inputs;
    EXPECT_TRUE(same_bits({actual[19], actual[39]}, {y[19], y[39]}));
    EXPECT_TRUE(same_bits(adapted<Bf16>(x, y, tiles, /*site=*/0), y));
  }
}

TEST_P(Adapt, GivesARowTheSameBitsInAnyTile) {
  const SeededAdapter adapter(device(), 2 * kRankStep, 1032, 200);
  const Grid x = random_grid(1, kAdaptedRows, 1032);
  const Grid y = random_grid(2, kAdaptedRows, 200);
  std::vector<AdapterTile> singles;
  for (int32_t row = 3; row < 15; ++row) singles.push_back(adapter.tile(row, 1, 1));
  const Grid together = adapted<float>(x, y, {adapter.tile(14, 12, -1)});
  EXPECT_TRUE(same_bits(adapted<float>(x, y, singles), together));
  EXPECT_FALSE(same_bits(together, y));
}

TEST_P(Adapt, AddsAControlVectorToEachRow) {
  constexpr int32_t kWidth = 2056;
  const Row direction = random_row(1, kWidth);
  Grid expected = random_grid(2, 9, kWidth);
  const DeviceGrid<float> x(device(), 12, kWidth, expected);
  const DeviceGrid<float> values(device(), direction);
  const DeviceGrid<float> sum(device(), 12, kWidth);
  const DeviceCount count(device(), 12, 9);
  device().launch(AddConstantArgs{count.count, x.rows(), values.data(), sum.rows()});
  for (Row& row : expected) std::ranges::transform(row, direction, row.begin(), std::plus());
  EXPECT_TRUE(rows_near(sum.fetch(9), expected, kFp32Error));
}

}  // namespace
}  // namespace reprise
