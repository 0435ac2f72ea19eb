#include "kernels/block_index/block_index.h"

#include <algorithm>
#include <numeric>

#include "tests/kernels/grid.h"
#include "tests/support/back_end.h"

namespace reprise {
namespace {

/// Of -1, 0 and 1, so that every sum is exact and many scores tie.
Grid small_numbers(uint64_t seed, int32_t rows, int32_t width) {
  Grid grid(rows, Row(width));
  for (int32_t i = 0; i < rows * width; ++i)
    grid[i / width][i % width] = static_cast<double>(random_bits(seed, i) % 3) - 1;
  return grid;
}

struct IndexCase {
  KeyBlocks blocks;
  int32_t head_size;
  int32_t heads;
  int32_t picks;
  std::vector<int32_t> lengths;
};

/// `keys` start with those of the row's sequence, by position.
Row best_blocks(const IndexCase& given, const Row& q, std::span<const Row> keys, int32_t position) {
  const auto [size, delay] = given.blocks;
  Row scores((position + 1 - delay) / size);
  for (int32_t block = 0; block < std::ssize(scores); ++block) {
    const Row& key = keys[block * size + delay + size - 1];
    for (auto head = q.begin(); head != q.end(); head += given.head_size)
      scores[block] += std::max(std::inner_product(key.begin(), key.end(), head, 0.0), 0.0);
  }
  Row best(scores.size());
  std::iota(best.begin(), best.end(), 0);
  std::ranges::stable_sort(best, std::greater(),
                           [&](double block) { return scores[static_cast<size_t>(block)]; });
  best.resize(std::min<size_t>(best.size(), given.picks));
  std::ranges::sort(best);
  best.resize(given.picks);
  return best;
}

void expect_best_blocks(Device& device, const IndexCase& given) {
  const auto page_units = static_cast<BlockId>(
      divide_up(given.blocks.in_page() * given.head_size * sizeof(Bf16), kBlockUnit));
  StepPlan plan;
  for (const int32_t length : given.lengths) {
    plan.runs.push_back({static_cast<int32_t>(plan.rows.size()), length, length,
                         static_cast<int32_t>(plan.pages.size())});
    for (int32_t position = 0; position < length; ++position) {
      if (position % kPageRows == 0) plan.pages.push_back((plan.pages.size() + 1) * page_units);
      plan.rows.push_back({.position = position, .page = plan.pages.back()});
    }
  }
  const auto rows = static_cast<int32_t>(plan.rows.size());
  const int32_t bucket = rows + 5;
  const DeviceStep step(device, plan, limits_for(bucket, 4, std::ranges::max(given.lengths), 10, 1),
                        bucket);
  const Buffer pages = filled(device, (plan.pages.size() + 1) * page_units * kBlockUnit, 0xFF);
  const Grid keys = small_numbers(1, rows, given.head_size);
  const Grid queries = small_numbers(2, rows, given.heads * given.head_size);
  const DeviceGrid<Bf16> x(device, bucket, given.head_size, keys);
  const DeviceGrid<Bf16> q(device, bucket, given.heads * given.head_size, queries);
  const DeviceGrid<float> picked(device, bucket, given.picks);
  device.launch(IndexAppendArgs{step.step, given.blocks, x.rows(), {{pages.get()}}});
  PickBlocksArgs pick{step.step,       given.blocks, given.head_size, q.rows(),
                      {{pages.get()}}, nullptr,      picked.rows()};
  const Buffer workspace = filled(device, device.workspace_bytes(pick), 0xFF);
  pick.workspace = workspace.get();
  device.launch(pick);

  const Grid actual = picked.fetch(rows);
  for (int32_t row = 0; row < rows; row += rows > 1000 ? 37 : 1) {
    const int32_t position = plan.rows[row].position;
    ASSERT_EQ(actual[row],
              best_blocks(given, queries[row], std::span(keys).subspan(row - position), position))
        << position;
  }
}

using BlockIndex = BackEndTest;
REPRISE_ON_EVERY_BACK_END(BlockIndex);

TEST_P(BlockIndex, PicksTheBestBlocksAndOfEqualOnesTheFirst) {
  expect_best_blocks(device(), {{4, 0}, 128, 4, 8, {150, 3, 70}});
  expect_best_blocks(device(), {{4, 1}, 32, 1, 4, {1, 200}});
  expect_best_blocks(device(), {{2, 0}, 96, 8, 1, {90}});
  expect_best_blocks(device(), {{64, 1}, 64, 2, 2, {400}});
}

TEST_P(BlockIndex, PicksAmongTheBlocksOfALongSequence) {
  expect_best_blocks(device(), {{4, 0}, 32, 2, 512, {3000}});
}

}  // namespace
}  // namespace reprise
