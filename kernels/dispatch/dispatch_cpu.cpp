#include "kernels/device/cpu/cpu.h"
#include "kernels/device/cpu/floats.h"
#include "kernels/dispatch/dispatch.h"
#include "kernels/route/route.h"

namespace reprise::cpu {

void run(Cpu& cpu, const DispatchArgs& args) {
  const int32_t live = *args.rows.live;
  const auto [slots, table, places] = args.table;
  std::array<int32_t, kMaxExperts> counts;
  std::fill_n(counts.begin(), args.expert_count, 0);
  for (int32_t i = 0; i < live * slots; ++i)
    places[i] = counts[args.expert_in(i / slots, i % slots)]++;

  *table = {};
  std::array<int32_t, kMaxExperts> firsts;
  for (int32_t expert = 0; expert < args.expert_count; ++expert) {
    firsts[expert] = table->rows;
    table->rows += counts[expert];
    if (counts[expert] > 0)
      table->segments()[table->count++] = {expert, firsts[expert], table->rows};
  }
  cpu.for_each_row(live, [&](int32_t row) {
    for (int32_t slot = 0; slot < args.table.slots; ++slot) {
      int32_t& place = args.table.places[row * args.table.slots + slot];
      place += firsts[args.expert_in(row, slot)];
      std::copy_n(args.x[row], args.x.width, args.sorted[place]);
    }
  });
}

void run(Cpu& cpu, const CombineArgs& args) {
  const int32_t slots = args.table.slots;
  cpu.for_each_row(*args.rows.live, [&](int32_t row) {
    std::array<float, kLanes> shared_share = {1};
    if (args.shared) {
      const std::array<float, kLanes> gate = {*args.shared_gate[row]};
      apply_sigmoid(cpu.simd, shared_share, gate.data());
    }
    constexpr int32_t kAtOnce = 512;
    for (int32_t first = 0; first < args.y.width; first += kAtOnce) {
      const int32_t count = std::min(kAtOnce, args.y.width - first);
      std::array<float, kAtOnce> sums{};
      const auto add = [&](float share, const Bf16* values) {
        for (int32_t i = 0; i < count; ++i) sums[i] += share * to_float(values[first + i]);
      };
      for (int32_t slot = 0; slot < slots; ++slot)
        add(args.shares[row][slot], args.sorted[args.table.places[row * slots + slot]]);
      if (args.shared) add(shared_share[0], args.shared[row]);
      narrow(std::span(sums).first(count), args.y[row] + first);
    }
  });
}

}  // namespace reprise::cpu
