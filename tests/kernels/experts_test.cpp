// Routing, dispatch, the grouped product and the combination.

#include <cmath>
#include <functional>
#include <numeric>

#include "kernels/dispatch/dispatch.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/route/route.h"
#include "tests/kernels/product.h"
#include "tests/kernels/stored.h"
#include "tests/support/back_end.h"

namespace reprise {
namespace {

using enum WeightEncoding;

constexpr int32_t kExperts = 7;
constexpr int32_t kSlots = 2;

/// The expert in a row's slot.
using Routing = std::function<int32_t(int32_t row, int32_t slot)>;

int32_t spread(int32_t row, int32_t slot) {
  return static_cast<int32_t>((random_bits(9, row) + 3 * slot) % kExperts);
}
/// Leaves the first, the last and a middle expert without rows, and gives one only a few.
int32_t lopsided(int32_t row, int32_t slot) {
  return slot == 0 ? 4 : row % 11 == 1 ? 5 : 1 + row % 2;
}
int32_t all_to_one(int32_t, int32_t) { return 3; }

/// Rows that were dispatched, with NaN all around them.
struct Dispatched {
  Dispatched(Device& device, const Grid& x, int32_t capacity, const Routing& routing)
      : live(static_cast<int32_t>(x.size())),
        width(x.empty() ? 256 : static_cast<int32_t>(x[0].size())),
        count(device, capacity, live),
        sorted(device, capacity * kSlots, width),
        memory(filled(device, sizeof(int32_t) * capacity * DispatchTable::row_words(kSlots), 0xFF)),
        table(memory.get(), capacity, kSlots),
        places(static_cast<size_t>(live) * kSlots) {
    Grid experts;
    for (int32_t row = 0; row < live; ++row)
      experts.push_back({1.0 * routing(row, 0), 1.0 * routing(row, 1)});
    const DeviceGrid<Bf16> input(device, capacity, width, x);
    const DeviceGrid<float> chosen(device, capacity, kSlots, experts);
    device.launch(
        DispatchArgs{count.count, input.rows(), chosen.rows(), kExperts, sorted.rows(), table});
    device.download(places.data(), table.places, places.size() * sizeof(int32_t));
    device.synchronize();
  }

  /// Sorted rows, by row and slot again.
  Grid in_order(const DeviceGrid<Bf16>& rows) const {
    const Grid all = rows.fetch(live * kSlots);
    Grid ordered;
    for (const int32_t place : places) ordered.push_back(all.at(place));
    return ordered;
  }

  int32_t live;
  int32_t width;
  DeviceCount count;
  DeviceGrid<Bf16> sorted;
  Buffer memory;
  DispatchTable table;
  std::vector<int32_t> places;
};

/// Each expert has weights of its own, in an allocation of its own.
class ExpertMatrices {
 public:
  ExpertMatrices(Device& device, WeightEncoding gates, WeightEncoding ups, int32_t rows, bool gated)
      : device_(device) {
    const int32_t columns = gates == ups ? round_up(columns_for(gates, 2), 8) : 512;
    std::vector<void*> addresses(2 * kExperts);
    for (int32_t expert = 0; expert < kExperts; ++expert) {
      const auto draw = [&](Matrix shape, uint64_t seed) {
        shape = memory_.allocate(device, shape);
        device.randomise_rows(shape, 0, shape.rows, {seed, -0.25F, 0.25F});
        return shape.data;
      };
      Matrix matrix{
          .rows = rows, .columns = columns, .gated = gated, .encoding = gates, .up_encoding = ups};
      matrix.data = draw(gates == ups ? matrix : matrix.gate_half(), expert);
      if (gates != ups) matrix.up_data = draw(matrix.up_half(), kExperts + expert);
      addresses[expert] = matrix.data;
      addresses[kExperts + expert] = matrix.up_data;
      matrices_.push_back(matrix);
    }
    table_ = device.allocate(addresses.size() * sizeof(void*), "addresses");
    device.upload(table_.get(), static_cast<const void*>(addresses.data()),
                  addresses.size() * sizeof(void*));
    device.synchronize();
  }

  void expect_bits_of_plain_products(int32_t live, int32_t capacity, const Routing& routing) const {
    Matrix shape = matrices_[0];
    for (const Matrix& matrix : matrices_) {
      shape.data = std::min(shape.data, matrix.data, std::less());
      shape.up_data = std::min(shape.up_data, matrix.up_data, std::less());
    }
    const Grid x = random_grid(1, live, shape.columns);
    const Dispatched rows(device_, x, capacity, routing);
    const DeviceGrid<Bf16> y(device_, capacity * kSlots, shape.gated ? shape.rows / 2 : shape.rows);
    auto* addresses = reinterpret_cast<void* const*>(table_.get());
    LinearArgs args{.rows = {capacity * kSlots, &rows.table.segments->rows},
                    .x = rows.sorted.rows(),
                    .weight = shape,
                    .y = y.rows(),
                    .segments = rows.table.segments,
                    .groups = {kExperts, addresses, addresses + kExperts}};
    const Buffer workspace = filled(device_, device_.workspace_bytes(args), 0xFF);
    args.workspace = workspace.get();
    device_.launch(args);

    std::vector<Grid> plain;
    plain.reserve(matrices_.size());
    for (const Matrix& matrix : matrices_)
      plain.push_back(product_on(device_, x, capacity, matrix, {}));
    Grid expected;
    for (int32_t i = 0; i < live * kSlots; ++i)
      expected.push_back(plain[routing(i / kSlots, i % kSlots)][i / kSlots]);
    EXPECT_TRUE(same_bits(rows.in_order(y), expected))
        << name_of(shape.encoding) << ", " << live << " of " << capacity << " tokens";
  }

 private:
  Device& device_;
  StoredMatrices memory_;
  std::vector<Matrix> matrices_;
  Buffer table_;
};

class Experts : public BackEndTest {
 protected:
  /// The experts and the shares.
  std::pair<Grid, Grid> route(const Grid& logits, int32_t used, bool normalises) {
    const auto live = static_cast<int32_t>(logits.size());
    const DeviceCount count(device(), 16, live);
    const DeviceGrid<float> input(device(), 16, static_cast<int32_t>(logits[0].size()), logits);
    const DeviceGrid<float> experts(device(), 16, used);
    const DeviceGrid<float> shares(device(), 16, used);
    device().launch(
        RouteArgs{count.count, input.rows(), normalises, experts.rows(), shares.rows()});
    return {experts.fetch(live), shares.fetch(live)};
  }

  /// With each arithmetic that the device has.
  std::vector<std::unique_ptr<Device>> devices() const {
    std::vector<std::unique_ptr<Device>> all;
    for (const std::string activations : {"bf16", "int8", "fp8"}) {
      DeviceOptions options = device_options();
      options.activations = activations;
      if (activations != "fp8" || device().product_units() == ProductUnits::kHopper)
        all.push_back(open_device(options));
    }
    return all;
  }
};
REPRISE_ON_EVERY_BACK_END(Experts);

TEST_P(Experts, RoutesToTheGreatestLogits) {
  for (const auto& [count, used] : {std::pair{2, 1}, {13, 13}, {257, 8}, {512, 32}}) {
    // In bf16 many of them tie.
    const Grid logits = random_grid(2, 11, count, -4, 4);
    for (const bool normalises : {false, true}) {
      Grid experts;
      Grid shares;
      for (const Row& row : logits) {
        Row& order = experts.emplace_back(count);
        std::iota(order.begin(), order.end(), 0);
        const auto logit_of = [&](double expert) { return row[static_cast<size_t>(expert)]; };
        std::ranges::stable_sort(order, std::greater(), logit_of);
        double sum = 0;
        for (int32_t i = 0; i < (normalises ? used : count); ++i)
          sum += std::exp(logit_of(order[i]));
        order.resize(used);
        for (double& share : shares.emplace_back(order)) share = std::exp(logit_of(share)) / sum;
      }
      const auto [own_experts, own_shares] = route(logits, used, normalises);
      EXPECT_EQ(own_experts, experts) << used << " of " << count;
      EXPECT_TRUE(rows_near(own_shares, shares, kFp32Error)) << used << " of " << count;
    }
  }
}

TEST_P(Experts, GivesTiesToTheLowerIndex) {
  Row late(100, -1);
  late[97] = late[64] = late[33] = late[32] = 2;
  Row zeros(100, 0.0);
  zeros[0] = zeros[1] = -0.0;
  const Grid experts = route({late, zeros, Row(100, NAN)}, 3, true).first;
  EXPECT_EQ(experts, (Grid{{32, 33, 64}, {0, 1, 2}, {0, 1, 2}}));
}

TEST_P(Experts, DispatchesEachSlotToTheSegmentOfItsExpert) {
  for (const Routing routing : {spread, lopsided, all_to_one}) {
    for (const auto& [live, capacity] : {std::pair{0, 8}, {1, 1}, {5, 8}, {1500, 2048}}) {
      const Grid x = random_grid(1, live, 264);
      const Dispatched rows(device(), x, capacity, routing);
      std::vector<Segment> segments(1 + std::min(kExperts, capacity * kSlots));
      device().download(segments.data(), rows.table.segments, segments.size() * sizeof(Segment));
      device().synchronize();
      const auto table = std::bit_cast<SegmentTable>(segments[0]);
      ASSERT_EQ(table.rows, live * kSlots);
      std::vector<int32_t> owners;
      for (const auto& [group, first, end] : std::span(segments).subspan(1, table.count)) {
        ASSERT_TRUE(first == std::ssize(owners) && end > first &&
                    (owners.empty() || group > owners.back()));
        owners.resize(end, group);
      }
      const Grid copies = rows.in_order(rows.sorted);
      for (int32_t i = 0; i < table.rows; ++i) {
        ASSERT_EQ(std::exchange(owners.at(rows.places[i]), -1), routing(i / kSlots, i % kSlots));
        ASSERT_EQ(copies[i], x[i / kSlots]);
      }
    }
  }
}

TEST_P(Experts, TakesAnIndexOutOfRangeForTheNearestExpert) {
  const Grid x = random_grid(1, 2, 256);
  const Dispatched rows(device(), x, 8,
                        [](int32_t row, int32_t slot) { return (1 - 2 * row) * (1000 + slot); });
  EXPECT_GE(std::min(rows.places[0], rows.places[1]), 2);
  EXPECT_EQ(rows.in_order(rows.sorted), (Grid{x[0], x[0], x[1], x[1]}));
}

TEST_P(Experts, GroupedProductsHaveTheBitsOfPlainOnes) {
  for (const auto& each : devices()) {
    for (const WeightEncoding encoding : {kBf16, kQ4K, kFp8}) {
      const ExpertMatrices gated(*each, encoding, encoding, 144, true);
      const ExpertMatrices plain(*each, encoding, encoding, 40, false);
      for (const Routing routing : {spread, lopsided, all_to_one}) {
        // The capacities pick each form of a GPU's.
        for (const auto& [live, capacity] : {std::pair{1, 8}, {9, 16}, {40, 128}, {21, 1024}})
          gated.expect_bits_of_plain_products(live, capacity, routing);
        plain.expect_bits_of_plain_products(160, 256, routing);
      }
    }
  }
}

TEST_P(Experts, GroupsEachEncoding) {
  for (const auto& each : devices()) {
    for (const WeightEncoding encoding : packed_encodings()) {
      const ExpertMatrices matrices(*each, encoding, encoding, 48, true);
      for (const int32_t capacity : {8, 128, 512})
        matrices.expect_bits_of_plain_products(7, capacity, spread);
    }
    for (const auto& [gates, ups] : {std::pair{kQ4K, kQ6K}, {kBf16, kQ5_1}, {kFp8, kBf16}})
      ExpertMatrices(*each, gates, ups, 48, true).expect_bits_of_plain_products(13, 16, lopsided);
  }
}

TEST_P(Experts, CombinesEachRowsOwnResults) {
  constexpr int32_t kLive = 5;
  constexpr int32_t kWidth = 1096;
  const Dispatched rows(device(), random_grid(1, kLive, kWidth), 8, spread);
  const Grid results = random_grid(2, kLive * kSlots, kWidth);
  const Grid shares = random_grid(3, kLive, kSlots, 0, 1);
  const Grid shared = random_grid(4, kLive, kWidth);
  const Grid gates = random_grid(5, kLive, 1, -3, 3);
  const DeviceGrid<Bf16> sorted(device(), 8 * kSlots, kWidth, results);
  const DeviceGrid<float> shares_there(device(), 8, kSlots, shares);
  const DeviceGrid<Bf16> shared_there(device(), 8, kWidth, shared);
  const DeviceGrid<float> gates_there(device(), 8, 1, gates);
  for (const bool has_shared : {false, true}) {
    const DeviceGrid<Bf16> y(device(), 8, kWidth);
    device().launch(CombineArgs{rows.count.count, sorted.rows(), rows.table, shares_there.rows(),
                                has_shared ? shared_there.rows() : Rows<Bf16>(),
                                has_shared ? gates_there.rows() : Rows<float>(), y.rows()});
    Grid expected(kLive, Row(kWidth));
    for (int32_t i = 0; i < kLive * kWidth; ++i) {
      const auto [row, column] = std::div(i, kWidth);
      double& sum = expected[row][column] =
          has_shared ? sigmoid(gates[row][0]) * shared[row][column] : 0;
      for (int32_t slot = 0; slot < kSlots; ++slot)
        sum += shares[row][slot] * results[rows.places[row * kSlots + slot]][column];
    }
    EXPECT_TRUE(rows_near(y.fetch(kLive), expected, kBf16Error));
  }
}

TEST_P(Experts, ScalesRowsOfAnyWidth) {
  const Grid x = random_grid(1, 3, 1027);
  const DeviceCount count(device(), 8, 3);
  const DeviceGrid<Bf16> narrow(device(), 8, 1027, x);
  const DeviceGrid<float> wide(device(), 8, 1027, x);
  const DeviceGrid<Bf16> y(device(), 8, 1027);
  const DeviceGrid<float> y_fp32(device(), 8, 1027);
  device().launch(ScaleArgs{count.count, 3, narrow.rows(), y.rows()});
  device().launch(ScaleArgs{count.count, 3, {}, {}, wide.rows(), y_fp32.rows()});
  Grid expected = x;
  for (Row& row : expected)
    std::ranges::transform(row, row.begin(), [](double value) { return 3 * value; });
  EXPECT_EQ(y_fp32.fetch(3), expected);
  for (Row& row : expected) std::ranges::transform(row, row.begin(), as_bf16);
  EXPECT_EQ(y.fetch(3), expected);
}

}  // namespace
}  // namespace reprise
