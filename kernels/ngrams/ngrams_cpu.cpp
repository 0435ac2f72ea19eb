#include "kernels/device/cpu/cpu.h"
#include "kernels/device/cpu/floats.h"
#include "kernels/ngrams/ngrams.h"

namespace reprise::cpu {

void run(Cpu& cpu, const NgramEmbedArgs& args) {
  const int32_t live = args.step.table->rows.count;
  const int32_t heads = args.hash.heads();
  TableReader& table = *args.table;
  table.wanted[0] = live * heads;
  cpu.for_each_row(live, [&](int32_t row) {
    for (int32_t head = 0; head < heads; ++head)
      table.wanted[1 + row * heads + head] = args.table_row(row, head);
    args.keep_token(row);
  });
  table.read();
  cpu.for_each_row(live, [&](int32_t row) {
    std::copy_n(table.values + int64_t{row} * args.y.width, args.y.width, args.y[row]);
  });
}

void run(Cpu& cpu, const NgramGateArgs& args) {
  const int32_t width = args.value.width;
  cpu.for_each_row(*args.rows.live, [&](int32_t row) {
    for (int32_t first = 0; first < args.y.width; first += width) {
      std::array<float, 8> sums{};
      for (int32_t at = first; at < first + width; at += 8) {
        for (int32_t i = 0; i < 8; ++i)
          sums[i] += to_float(args.key[row][at + i]) * to_float(args.query[row][at + i]);
      }
      std::array<float, kLanes> powers = {
          -args.gate_of(std::accumulate(sums.begin(), sums.end(), 0.0F))};
      cpu.simd.exponentiate(powers.data(), kLanes);
      const float share = 1 / (1 + powers[0]);
      for (int32_t i = 0; i < width; ++i)
        args.y[row][first + i] = share * to_float(args.value[row][i]);
    }
  });
}

void run(Cpu& cpu, const NgramConvArgs& args) {
  const Section<StepRow>& rows = args.step.table->rows;
  cpu.for_each_row(rows.count, [&](int32_t row) {
    for (int32_t first = 0; first < args.y.width; first += kLanes) {
      std::array<float, kLanes> sums{};
      for (int32_t tap = 0; tap < args.taps; ++tap) {
        const Bf16* input = args.input_of(row, tap);
        for (int32_t i = 0; input != nullptr && i < kLanes; ++i)
          sums[i] += args.weight[(first + i) * args.taps + tap] * to_float(input[first + i]);
      }
      apply_sigmoid(cpu.simd, sums, sums.data());
      for (int32_t i = first; i < first + kLanes; ++i)
        args.y[row][i] = args.streams[row][i] + (args.gated[row][i] + sums[i - first]);
    }
    if (const BlockId store = rows[row].window_store; store != kNoBlock)
      std::copy_n(args.x[row], args.x.width, args.kept_rows.at<Bf16>(store));
  });
}

}  // namespace reprise::cpu
