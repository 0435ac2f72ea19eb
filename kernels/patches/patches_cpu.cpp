#include <array>

#include "kernels/device/cpu/cpu.h"
#include "kernels/patches/patches.h"
#include "kernels/support/pinned_math.h"

namespace reprise::cpu {

void run(Cpu& cpu, const PatchesArgs& args) {
  cpu.for_each_row(*args.rows.live, [&](int32_t patch) {
    for (int32_t i = 0; i < args.y.width; ++i) args.y[patch][i] = to_bf16(args.value(patch, i));
  });
}

void run(Cpu& cpu, const AddPositionsArgs& args) {
  cpu.for_each_row(*args.rows.live, [&](int32_t patch) {
    const auto down = args.between(args.grid.row_of(patch), args.grid.rows);
    const auto across = args.between(args.grid.column_of(patch), args.grid.columns);
    for (int32_t i = 0; i < args.x.width; ++i)
      args.sum[patch][i] = args.x[patch][i] + args.position(down, across, i);
  });
}

void run(Cpu& cpu, const PatchRopeArgs& args) {
  const int32_t pairs = args.head_size / 2;
  cpu.for_each_row(*args.rows.live, [&](int32_t patch) {
    std::array<float, kMaxPatchHeadSize / 2> cosines;
    std::array<float, kMaxPatchHeadSize / 2> sines;
    for (int32_t i = 0; i < pairs; ++i) {
      const auto [sine, cosine] = pinned::sin_cos(args.angle(patch, i));
      cosines[i] = cosine;
      sines[i] = sine;
    }
    const Bf16* x = args.x[patch];
    Bf16* y = args.y[patch];
    for (int32_t head = 0; head < args.rotated_width(); head += args.head_size) {
      for (int32_t i = 0; i < pairs; ++i) {
        const float first = to_float(x[head + i]);
        const float second = to_float(x[head + pairs + i]);
        y[head + i] = to_bf16(first * cosines[i] - second * sines[i]);
        y[head + pairs + i] = to_bf16(second * cosines[i] + first * sines[i]);
      }
    }
    if (y != x) std::copy(x + args.rotated_width(), x + args.x.width, y + args.rotated_width());
  });
}

void run(Cpu& cpu, const MergePatchesArgs& args) {
  cpu.for_each_row(*args.rows.live, [&](int32_t row) {
    for (int32_t i = 0; i < kMergedPatches; ++i)
      std::copy_n(args.x[kMergedPatches * row + i], args.x.width, args.y[row] + i * args.x.width);
  });
}

}  // namespace reprise::cpu
