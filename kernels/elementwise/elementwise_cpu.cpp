#include <numbers>

#include "kernels/device/cpu/cpu.h"
#include "kernels/device/cpu/floats.h"
#include "kernels/elementwise/elementwise.h"

namespace reprise::cpu {

void run(Cpu& cpu, const AddArgs& args) {
  cpu.for_each_row(*args.rows.live, [&](int32_t row) {
    for (int32_t i = 0; i < args.x.width; ++i)
      args.sum[row][i] = args.x[row][i] + to_float(args.addend[row][i]);
  });
}

void run(Cpu& cpu, const AddConstantArgs& args) {
  cpu.for_each_row(*args.rows.live, [&](int32_t row) {
    for (int32_t i = 0; i < args.x.width; ++i) args.sum[row][i] = args.x[row][i] + args.values[i];
  });
}

void run(Cpu& cpu, const GeluArgs& args) {
  cpu.for_each_row(*args.rows.live, [&](int32_t row) {
    std::array<float, 16 * kLanes> values{};
    std::array<float, 16 * kLanes> logits{};
    for (int32_t first = 0; first < args.x.width; first += values.size()) {
      const std::span own =
          std::span(values).first(std::min<size_t>(values.size(), args.x.width - first));
      widen(args.x[row] + first, own);
      if (args.is_exact) {
        // The last bits of erfc, in which C libraries differ, change the result for no bf16 input.
        for (float& value : own)
          value = static_cast<float>(value * std::erfc(-value / std::numbers::sqrt2) / 2);
      } else {
        std::ranges::transform(own, logits.begin(), gelu_logit);
        apply_sigmoid(cpu.simd, values, logits.data());
      }
      narrow(own, args.y[row] + first);
    }
  });
}

void run(Cpu& cpu, const ScaleArgs& args) {
  cpu.for_each_row(*args.rows.live, [args](int32_t row) {
    for (int32_t i = 0; i < args.x.width; ++i)
      args.y[row][i].bits = to_bf16(to_float(args.x[row][i]) * args.factor).bits;
    for (int32_t i = 0; i < args.x_fp32.width; ++i)
      args.y_fp32[row][i] = args.x_fp32[row][i] * args.factor;
  });
}

void run(Cpu& cpu, const GateArgs& args) {
  cpu.for_each_row(*args.rows.live, [&](int32_t row) {
    // The exponentials take whole vectors, so the end of a row is padded.
    std::array<float, 16 * kLanes> values{};
    std::array<float, 16 * kLanes> gates{};
    for (int32_t first = 0; first < args.x.width; first += values.size()) {
      const size_t count = std::min<size_t>(values.size(), args.x.width - first);
      widen(args.x[row] + first, std::span(values).first(count));
      widen(args.gate[row] + first, std::span(gates).first(count));
      if (args.function == GateArgs::Function::kSigmoid) {
        apply_sigmoid(cpu.simd, values, gates.data());
      } else {
        apply_sigmoid(cpu.simd, gates, gates.data());
        for (size_t i = 0; i < count; ++i) values[i] *= gates[i];
      }
      narrow(std::span(values).first(count), args.y[row] + first);
    }
  });
}

}  // namespace reprise::cpu
