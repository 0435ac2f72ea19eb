#include "kernels/device/cpu/cpu.h"
#include "kernels/device/cpu/floats.h"
#include "kernels/residual_streams/residual_streams.h"

namespace reprise::cpu {
namespace {

using StreamValues = std::array<float, kMaxStreamWidth>;

std::array<float, kLanes> addend_factors(const Simd& simd, const StreamNormArgs& args,
                                         int32_t row) {
  static_assert(kMaxStreams <= kLanes);
  std::array<float, kLanes> gates{};
  for (int32_t i = 0; args.gates && i < args.streams; ++i)
    gates[i] = args.gates[row][i] / static_cast<float>(args.streams);
  std::array<float, kLanes> factors;
  factors.fill(2);
  apply_sigmoid(simd, factors, gates.data());
  return factors;
}

}  // namespace

void run(Cpu& cpu, const StreamNormArgs& args) {
  const int32_t width = args.stream_width();
  cpu.for_each_row(*args.rows.live, [&](int32_t row) {
    const std::array factors = addend_factors(cpu.simd, args, row);
    StreamValues storage;
    const std::span values = std::span(storage).first(width);
    for (int32_t stream = 0; stream < args.streams; ++stream) {
      const int32_t first = stream * width;
      if (args.x.bf16) widen(args.x.bf16[row] + first % args.x.width(), values);
      if (args.x.fp32) std::copy_n(args.x.fp32[row] + first % args.x.width(), width, values.data());
      for (int32_t i = 0; args.addend && i < width; ++i)
        values[i] += factors[stream] * to_float(args.addend[row][i]);
      if (args.sum.bf16) narrow(values, args.sum.bf16[row] + first);
      if (args.sum.fp32) std::ranges::copy(values, args.sum.fp32[row] + first);
      normalise(values, args.weight + first, args.weight_offset, args.epsilon);
      narrow(values, args.y[row] + first);
    }
  });
}

void run(Cpu& cpu, const ScaledSiluArgs& args) {
  cpu.for_each_row(*args.rows.live, [&](int32_t row) {
    for (int32_t first = 0; first < args.x.width; first += kLanes) {
      const int32_t count = std::min(kLanes, args.x.width - first);
      std::array<float, kLanes> values{};
      for (int32_t i = 0; i < count; ++i) values[i] = args.x[row][first + i] * args.factor;
      apply_sigmoid(cpu.simd, values, values.data());
      narrow(std::span(values).first(count), args.y[row] + first);
    }
  });
}

void run(Cpu& cpu, const MixStreamsArgs& args) {
  const int32_t width = args.y.width;
  const int32_t padded = round_up(width, kLanes);
  cpu.for_each_row(*args.rows.live, [&](int32_t row) {
    StreamValues sums;
    StreamValues values;
    StreamValues logits;
    for (StreamValues* each : {&sums, &values, &logits}) std::fill_n(each->begin(), padded, 0.0F);
    for (int32_t first = 0; first < args.x.width; first += width) {
      widen(args.x[row] + first, std::span(values).first(width));
      widen(args.logits[row] + first, std::span(logits).first(width));
      apply_sigmoid(cpu.simd, std::span(values).first(padded), logits.data());
      for (int32_t i = 0; i < width; ++i) sums[i] += values[i];
    }
    for (int32_t i = 0; i < width; ++i) sums[i] /= static_cast<float>(args.streams());
    narrow(std::span(sums).first(width), args.y[row]);
  });
}

}  // namespace reprise::cpu
