#include <array>

#include "kernels/device/cpu/cpu.h"
#include "kernels/device/cpu/floats.h"
#include "kernels/layer_norm/layer_norm.h"

namespace reprise::cpu {

void run(Cpu& cpu, const LayerNormArgs& args) {
  const int32_t width = args.x.width;
  cpu.for_each_row(*args.rows.live, [&](int32_t row) {
    std::array<float, kMaxLayerNormWidth> storage;
    const std::span values = std::span(storage).first(width);
    const float* x = args.x[row];
    const float mean = std::accumulate(x, x + width, 0.0F) / static_cast<float>(width);
    for (int32_t i = 0; i < width; ++i) values[i] = x[i] - mean;
    normalise(values, args.weight, 0, args.epsilon);
    for (int32_t i = 0; i < width; ++i) values[i] += args.bias[i];
    narrow(values, args.y[row]);
  });
}

}  // namespace reprise::cpu
