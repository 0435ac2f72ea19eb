#include <array>

#include "kernels/adapt/adapt.h"
#include "kernels/device/cpu/cpu.h"
#include "kernels/device/cpu/floats.h"

namespace reprise::cpu {
namespace {

/// The count is a multiple of 8.
float dot_product(const Bf16* a, const Bf16* b, int32_t count) {
  constexpr int32_t kChains = 32;
  std::array<float, kChains> sums{};
  const int32_t whole = count / kChains * kChains;
  for (int32_t first = 0; first < whole; first += kChains) {
    for (int32_t i = 0; i < kChains; ++i)
      sums[i] += to_float(a[first + i]) * to_float(b[first + i]);
  }
  for (int32_t i = whole; i < count; ++i) sums[i - whole] += to_float(a[i]) * to_float(b[i]);
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

/// Adds one panel to the tile's rows, whose A x are `shrunk`.
void expand_panel(const Simd& simd, const AdaptArgs& args, const AdapterTile& tile, int32_t index,
                  const float* shrunk) {
  const SiteView site(tile.adapter, args.site);
  const AdapterPanel panel = site.panel(index);
  if (panel.steps == 0) return;
  alignas(64) float sums[kAdapterTileRows][kAdapterPanelOutputs];
  alignas(64) float b[kRankStep][kAdapterPanelOutputs];
  for (int32_t step = 0; step < panel.steps; ++step) {
    for (int32_t output = 0; output < kAdapterPanelOutputs; ++output) {
      const Bf16* values = site.b(panel, step, output);
      for (int32_t i = 0; i < kRankStep; ++i) b[i][output] = to_float(values[i]);
    }
    simd.multiply({tile.count, kAdapterPanelOutputs, kRankStep,
                   shrunk + (panel.first_step + step) * kRankStep, kMaxSiteRank, 1, b[0],
                   kAdapterPanelOutputs, sums[0], kAdapterPanelOutputs, /*adds=*/step > 0});
  }
  const int32_t first = index * kAdapterPanelOutputs;
  const int32_t outputs = std::min(kAdapterPanelOutputs, args.outputs() - first);
  for (int32_t row = 0; row < tile.count; ++row) {
    if (args.y) {
      Bf16* y = args.y[tile.rows[row]] + first;
      for (int32_t i = 0; i < outputs; ++i) y[i].bits = to_bf16(to_float(y[i]) + sums[row][i]).bits;
    } else {
      for (int32_t i = 0; i < outputs; ++i) args.y_fp32[tile.rows[row]][first + i] += sums[row][i];
    }
  }
}

}  // namespace

void run(Cpu& cpu, const AdaptArgs& args) {
  std::array<float, kAdapterTileRows * kMaxSiteRank> shrunk;
  for (const AdapterTile& tile : args.step.table->adapter_tiles) {
    const SiteView site(tile.adapter, args.site);
    if (site.rank() == 0) continue;
    cpu.for_each_row(site.rank(), [&](int32_t rank) {
      const Bf16* a = site.a() + int64_t{rank} * args.x.width;
      for (int32_t row = 0; row < tile.count; ++row)
        shrunk[row * kMaxSiteRank + rank] =
            to_float(to_bf16(dot_product(a, args.x[tile.rows[row]], args.x.width)));
    });
    cpu.for_each_row(divide_up(args.outputs(), kAdapterPanelOutputs), [&](int32_t panel) {
      expand_panel(cpu.simd, args, tile, panel, shrunk.data());
    });
  }
}

}  // namespace reprise::cpu
