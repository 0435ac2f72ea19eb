#include <array>
#include <cstring>

#include "kernels/device/cpu/cpu.h"
#include "kernels/device/cpu/host.h"
#include "kernels/linear/bands_cpu.h"
#include "kernels/linear/int8_cpu.h"
#include "kernels/linear/linear.h"
#include "kernels/linear/matrix_cpu.h"
#include "kernels/linear/outputs_cpu.h"
#include "kernels/linear/packed_cpu.h"

namespace reprise::cpu {
namespace {

/// Packed tokens of about this size stay in a core's L2 while the weights pass.
constexpr int32_t kBandWords = 64 * 1024;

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

/// A bf16 panel. A packed one is decoded into memory that the thread keeps until its next call.
const uint32_t* plain_panel(const Simd& simd, const Matrix& matrix, int32_t panel, Upcoming next) {
  if (!matrix.is_packed()) return panel_at(matrix, panel);
  struct alignas(64) ColumnPair {
    uint32_t rows[kPanelRows];
  };
  thread_local std::vector<ColumnPair> decoded;
  decoded.resize(std::max<size_t>(decoded.size(), matrix.columns / 2));
  auto* words = reinterpret_cast<uint32_t*>(decoded.data());
  simd.decode_panel(packed_panel_at(matrix, panel, next), words);
  return words;
}

void run_in_bf16(Cpu& cpu, const LinearArgs& args) {
  const Simd& simd = cpu.simd;
  const bool is_packed = args.weight.is_packed();
  const int64_t token_words = args.x.width / (simd.packs_pairs ? 2 : 1);
  // A packed panel is decoded once for each band, so its bands are longer.
  const auto band_groups = static_cast<int32_t>(
      std::max<int64_t>(is_packed ? 12 : 4, kBandWords / (kGroupTokens * token_words)));
  const std::vector<Band> bands = bands_of(args, band_groups * kGroupTokens, kGroupTokens);

  cpu.packed.resize(std::max<size_t>(cpu.packed.size(), *args.rows.live * token_words));
  const auto packed_from = [&](int32_t token) { return cpu.packed.data() + token * token_words; };
  const std::vector<Band> groups = bands_of(args, kGroupTokens, kGroupTokens);
  cpu.pool->run(static_cast<int32_t>(groups.size()), [&](int32_t index) {
    const Band& group = groups[index];
    pack_group(simd, args.x, group.first, group.tokens, packed_from(group.first));
  });

  const PanelOutputs outputs(simd, args, Activations::kBf16);
  for_each_panel(
      cpu, args.weight, bands,
      [&](const Band& band, const Matrix& matrix, int32_t panel, Upcoming next) {
        // An AMD core fetches bf16 panels a fifth quicker by itself.
        if (!is_packed && !is_intel()) next = {};
        alignas(64) std::array<float, kGroupTokens * kPanelRows> sums;
        if (is_packed && band.tokens <= simd.direct_tokens) {
          simd.multiply_packed(packed_from(band.first), band.tokens,
                               packed_panel_at(matrix, panel, next), sums.data());
          return outputs.store(std::span(sums).first(band.tokens * kPanelRows), band.first, panel);
        }
        const uint32_t* plain = plain_panel(simd, matrix, panel, next);
        const int32_t end = band.first + band.tokens;
        for (int32_t first = band.first; first < end; first += kGroupTokens) {
          const int32_t count = std::min(kGroupTokens, end - first);
          simd.multiply_panel(packed_from(first), count, plain, args.x.width, sums.data(),
                              first + count == end && !is_packed ? next : Upcoming{});
          outputs.store(std::span(sums).first(count * kPanelRows), first, panel);
        }
      });
}

}  // namespace

void run(Cpu& cpu, const LinearArgs& args) {
  if (args.weight.has_two_encodings()) {
    for (const LinearArgs& half : halves_of(args)) run(cpu, half);
    return;
  }
  if (*args.rows.live == 0) return;
  if (cpu.activations.of(args.weight.encoding) == Activations::kInt8) return run_in_int8(cpu, args);
  run_in_bf16(cpu, args);
}

}  // namespace reprise::cpu
