#include "kernels/device/cpu/cpu.h"
#include "kernels/device/cpu/floats.h"
#include "kernels/route/route.h"

namespace reprise::cpu {

void run(Cpu& cpu, const RouteArgs& args) {
  const int32_t count = args.logits.width;
  const int32_t used = args.experts.width;
  cpu.for_each_row(*args.rows.live, [&](int32_t row) {
    const float* logits = args.logits[row];
    std::array<uint64_t, kMaxExperts> ranks;
    for (int32_t i = 0; i < count; ++i) ranks[i] = rank_of(logits[i], i);
    std::partial_sort(ranks.begin(), ranks.begin() + used, ranks.begin() + count, std::greater());

    std::array<float, kMaxExperts> powers;
    const int32_t padded = round_up(count, kLanes);
    for (int32_t i = 0; i < count; ++i) powers[i] = logits[i] - logits[expert_of(ranks[0])];
    std::fill(powers.begin() + count, powers.begin() + padded, 0.0F);
    cpu.simd.exponentiate(powers.data(), padded);
    float sum = 0;
    for (int32_t i = 0; i < (args.normalises ? used : count); ++i)
      sum += powers[args.normalises ? expert_of(ranks[i]) : i];
    for (int32_t i = 0; i < used; ++i) {
      args.experts[row][i] = static_cast<float>(expert_of(ranks[i]));
      args.shares[row][i] = powers[expert_of(ranks[i])] / sum;
    }
  });
}

}  // namespace reprise::cpu
