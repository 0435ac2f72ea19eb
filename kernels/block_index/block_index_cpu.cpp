#include <bit>
#include <functional>

#include "kernels/block_index/block_index.h"
#include "kernels/device/cpu/cpu.h"
#include "kernels/device/cpu/floats.h"
#include "kernels/heads/rotation_cpu.h"

namespace reprise::cpu {
namespace {

/// The greater is picked first. No score is negative or NaN, so their bits have their order.
uint64_t rank_of(float score, int32_t block) {
  return uint64_t{std::bit_cast<uint32_t>(score)} << 32 | ~static_cast<uint32_t>(block);
}

std::vector<uint64_t> ranks_of(const Simd& simd, const PickBlocksArgs& args, int32_t row,
                               int32_t full) {
  static_assert(kMaxIndexHeads <= kLanes);
  constexpr int32_t kAtOnce = 48;
  const int32_t size = args.head_size;
  const AttentionRun& run = run_of_row(*args.step.table, row);
  alignas(64) std::array<float, kMaxIndexHeadSize * kLanes> queries{};
  for (int32_t i = 0; i < args.q.width; ++i)
    queries[i % size * kLanes + i / size] = to_float(args.q[row][i]);

  std::vector<uint64_t> ranks(full);
  std::array<float, kAtOnce * kMaxIndexHeadSize> keys;
  std::array<float, kAtOnce * kLanes> products;
  for (int32_t first = 0; first < full; first += kAtOnce) {
    const int32_t count = std::min(kAtOnce, full - first);
    for (int32_t i = 0; i < count; ++i)
      widen(args.pooled_key(run, first + i), std::span(keys).subspan(i * size, size));
    simd.multiply({count, kLanes, size, keys.data(), size, 1, queries.data(), kLanes,
                   products.data(), kLanes});
    for (int32_t i = 0; i < count; ++i) {
      float score = 0;
      for (const float product : std::span(products).subspan(i * kLanes, args.heads()))
        score += product > 0 ? product : 0;
      ranks[first + i] = rank_of(score, first + i);
    }
  }
  return ranks;
}

}  // namespace

void run(Cpu& cpu, const PoolKeysArgs& args) {
  const Section<StepRow>& rows = args.step.table->rows;
  cpu.for_each_row(rows.count, [&](int32_t row) {
    std::array<float, kMaxIndexHeadSize> storage{};
    const std::span key = std::span(storage).first(args.x.width);
    if (const int32_t position = rows[row].position; args.blocks.ends_at(position)) {
      for (int32_t index = 0; index < args.blocks.size; ++index) {
        const Bf16* member = args.member(row, index);
        for (size_t i = 0; i < key.size(); ++i) key[i] += to_float(member[i]);
      }
      for (float& value : key) value /= static_cast<float>(args.blocks.size);
      round_off(key);
      normalise(key, args.norm, args.weight_offset, args.epsilon);
      round_off(key);
      Rotation(args, position + 1 - args.blocks.size).turn(key);
    }
    narrow(key, args.y[row]);
    if (const BlockId store = rows[row].window_store; store != kNoBlock)
      std::copy_n(args.x[row], args.x.width, args.kept_rows.at<Bf16>(store));
  });
}

void run(Cpu& cpu, const IndexAppendArgs& args) {
  cpu.for_each_row(args.step.table->rows.count, [&](int32_t row) {
    if (Bf16* entry = args.entry_of(row)) std::copy_n(args.x[row], args.x.width, entry);
  });
}

void run(Cpu& cpu, const PickBlocksArgs& args) {
  const Section<StepRow>& rows = args.step.table->rows;
  const int32_t most = args.picked.width;
  cpu.for_each_row(rows.count, [&](int32_t row) {
    const std::span picked(args.picked[row], most);
    const int32_t full = args.blocks.full_at(rows[row].position);
    if (full <= most) {
      for (int32_t i = 0; i < most; ++i) picked[i] = static_cast<float>(i < full ? i : 0);
      return;
    }
    std::vector<uint64_t> ranks = ranks_of(cpu.simd, args, row, full);
    std::ranges::nth_element(ranks, ranks.begin() + most, std::greater());
    for (int32_t i = 0; i < most; ++i)
      picked[i] = static_cast<float>(~static_cast<uint32_t>(ranks[i]));
    std::ranges::sort(picked);
  });
}

}  // namespace reprise::cpu
