#include <array>
#include <cstring>

#include "kernels/device/cpu/floats.h"
#include "kernels/device/cpu/forms.h"
#include "kernels/linear/matrix_cpu.h"
#include "kernels/linear/packed_cpu.h"

namespace reprise::cpu {
namespace {

/// Packed tokens of about this size stay in a core's L2 while the weights pass.
constexpr int32_t kBandWords = 64 * 1024;

using Sums = std::array<float, kGroupTokens * kPanelRows>;

void pack_group(const Simd& simd, Rows<const Bf16> x, int32_t first, int32_t tokens, uint32_t* to) {
  for (int32_t token = 0; token < tokens; ++token) {
    const Bf16* from = x[first + token];
    if (simd.packs_pairs) {
      for (int32_t i = 0; i < x.width / 2; i += kRunWords) {
        std::memcpy(to + i * tokens + token * kRunWords, from + 2 * i,
                    kRunWords * sizeof(uint32_t));
      }
    } else {
      for (int32_t i = 0; i < x.width; ++i) to[i * tokens + token] = uint32_t{from[i].bits} << 16;
    }
  }
}

void store_gated(const Simd& simd, const LinearArgs& args, Sums& sums, int32_t first_token,
                 int32_t tokens, int32_t panel) {
  constexpr int32_t kHalf = kPanelRows / 2;
  const std::span all = std::span(sums).first(tokens * kPanelRows);
  round_off(all);
  std::array<float, kGroupTokens * kHalf> gates;
  for (int32_t token = 0; token < tokens; ++token) {
    std::copy_n(&all[token * kPanelRows], kHalf, &gates[token * kHalf]);
  }
  apply_sigmoid(simd, std::span(gates).first(tokens * kHalf), gates.data());
  const int32_t first = panel * kHalf;
  for (int32_t token = 0; token < tokens; ++token) {
    const std::span values = all.subspan(token * kPanelRows + kHalf, kHalf);
    for (int32_t i = 0; i < kHalf; ++i) values[i] *= gates[token * kHalf + i];
    narrow(values.first(std::min(kHalf, args.y.width - first)),
           args.y[first_token + token] + first);
  }
}

void store_plain(const LinearArgs& args, Sums& sums, int32_t first_token, int32_t tokens,
                 int32_t panel) {
  const int32_t first = panel * kPanelRows;
  const int32_t count = std::min(kPanelRows, args.weight.rows - first);
  for (int32_t token = 0; token < tokens; ++token) {
    const std::span values = std::span(sums).subspan(token * kPanelRows, count);
    for (int32_t i = 0; args.bias != nullptr && i < count; ++i) values[i] += args.bias[first + i];
    if (args.y) {
      narrow(values, args.y[first_token + token] + first);
    } else {
      std::ranges::copy(values, args.y_fp32[first_token + token] + first);
    }
  }
}

void store_second_half(const Simd& simd, const LinearArgs& args, Sums& sums, int32_t first_token,
                       int32_t tokens, int32_t panel) {
  const int32_t first = panel * kPanelRows;
  const int32_t count = std::min(kPanelRows, args.weight.rows - first);
  for (int32_t token = 0; token < tokens; ++token) {
    Bf16* y = args.y[first_token + token] + first;
    std::array<float, kPanelRows> held{};
    widen(y, std::span(held).first(count));
    std::span<float> gates = held;
    std::span<float> ups = std::span(sums).subspan(token * kPanelRows, kPanelRows);
    round_off(ups);
    if (args.y_holds == LinearArgs::Held::kUp) std::swap(gates, ups);
    apply_sigmoid(simd, gates, gates.data());
    for (int32_t i = 0; i < count; ++i) ups[i] *= gates[i];
    narrow(ups.first(count), y);
  }
}

/// A bf16 panel. A packed one is decoded into memory that the thread keeps until its next call.
const uint32_t* plain_panel(const Simd& simd, const Matrix& matrix, int32_t panel) {
  if (!matrix.is_packed()) return panel_at(matrix, panel);
  struct alignas(64) ColumnPair {
    uint32_t rows[kPanelRows];
  };
  thread_local std::vector<ColumnPair> decoded;
  decoded.resize(std::max<size_t>(decoded.size(), matrix.columns / 2));
  auto* words = reinterpret_cast<uint32_t*>(decoded.data());
  simd.decode_panel(packed_panel_at(matrix, panel), words);
  return words;
}

}  // namespace

void run(Cpu& cpu, const LinearArgs& args) {
  if (args.weight.has_two_encodings()) {
    for (const LinearArgs& half : halves_of(args)) run(cpu, half);
    return;
  }
  const int32_t live = *args.rows.live;
  if (live == 0) return;
  const int32_t groups = divide_up(live, kGroupTokens);
  const int32_t group_words = kGroupTokens * args.x.width / (cpu.simd.packs_pairs ? 2 : 1);
  const auto tokens_in = [&](int32_t group) {
    return std::min(kGroupTokens, live - group * kGroupTokens);
  };
  const auto packed = [&](int32_t group) {
    return cpu.packed.data() + int64_t{group} * group_words;
  };
  cpu.packed.resize(std::max(cpu.packed.size(), static_cast<size_t>(groups) * group_words));
  cpu.pool->run(groups, [&](int32_t group) {
    pack_group(cpu.simd, args.x, group * kGroupTokens, tokens_in(group), packed(group));
  });

  // A packed panel is decoded once for each band, so its bands are longer.
  const int32_t band = std::max(args.weight.is_packed() ? 12 : 4, kBandWords / group_words);
  const bool is_direct = args.weight.is_packed() && live <= cpu.simd.direct_tokens;
  const int32_t panels = panels_of(args.weight);
  const int32_t panels_each = divide_up(panels, 8 * cpu.pool->threads());
  const int32_t across = divide_up(panels, panels_each);
  cpu.pool->run(divide_up(groups, band) * across, [&](int32_t task) {
    const int32_t first_panel = task % across * panels_each;
    const int32_t first_group = task / across * band;
    alignas(64) Sums sums;
    for (int32_t panel = first_panel; panel < std::min(panels, first_panel + panels_each);
         ++panel) {
      const uint32_t* plain = is_direct ? nullptr : plain_panel(cpu.simd, args.weight, panel);
      for (int32_t group = first_group; group < std::min(groups, first_group + band); ++group) {
        if (is_direct) {
          cpu.simd.multiply_packed(packed(0), live, packed_panel_at(args.weight, panel),
                                   sums.data());
        } else {
          cpu.simd.multiply_panel(packed(group), tokens_in(group), plain, args.x.width,
                                  sums.data());
        }
        if (args.y_holds != LinearArgs::Held::kNothing) {
          store_second_half(cpu.simd, args, sums, group * kGroupTokens, tokens_in(group), panel);
        } else if (args.weight.gated) {
          store_gated(cpu.simd, args, sums, group * kGroupTokens, tokens_in(group), panel);
        } else {
          store_plain(args, sums, group * kGroupTokens, tokens_in(group), panel);
        }
      }
    }
  });
}

}  // namespace reprise::cpu
