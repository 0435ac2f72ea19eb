#include <array>
#include <cstring>
#include <optional>

#include "kernels/device/cpu/cpu.h"
#include "kernels/device/cpu/host.h"
#include "kernels/linear/int8_cpu.h"
#include "kernels/linear/linear.h"
#include "kernels/linear/matrix_cpu.h"
#include "kernels/linear/outputs_cpu.h"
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

/// One product, whose tokens are packed in groups.
class PanelProducts {
 public:
  PanelProducts(Cpu& cpu, const LinearArgs& args)
      : simd_(cpu.simd),
        args_(args),
        live_(*args.rows.live),
        group_words_(kGroupTokens * args.x.width / (simd_.packs_pairs ? 2 : 1)),
        panel_bytes_(matrix_bytes(args.weight) / panels_of(args.weight)) {
    cpu.packed.resize(std::max(cpu.packed.size(), static_cast<size_t>(groups()) * group_words_));
    packed_ = cpu.packed.data();
    cpu.pool->run(groups(), [&](int32_t group) {
      pack_group(simd_, args.x, group * kGroupTokens, tokens_in(group), packed(group));
    });
  }

  int32_t groups() const { return divide_up(live_, kGroupTokens); }
  /// In groups. A packed panel is decoded once for each band, so its bands are longer.
  int32_t band() const {
    return std::max(args_.weight.is_packed() ? 12 : 4, kBandWords / group_words_);
  }

  /// Multiplies a band by a panel, and meanwhile fetches `next_panel`, if there is one.
  void multiply(int32_t first_group, int32_t panel, std::optional<int32_t> next_panel) const {
    const Matrix& weight = args_.weight;
    Upcoming next;
    // An AMD core fetches bf16 panels a fifth quicker by itself.
    if (next_panel && (weight.is_packed() || is_intel()))
      next = {static_cast<std::byte*>(weight.data) + *next_panel * panel_bytes_, panel_bytes_};
    alignas(64) Sums sums;
    if (weight.is_packed() && live_ <= simd_.direct_tokens) {
      simd_.multiply_packed(packed(0), live_, packed_panel_at(weight, panel, next), sums.data());
      return store(sums, 0, panel);
    }
    const uint32_t* plain = plain_panel(simd_, weight, panel, next);
    const int32_t last = std::min(groups(), first_group + band()) - 1;
    for (int32_t group = first_group; group <= last; ++group) {
      simd_.multiply_panel(packed(group), tokens_in(group), plain, args_.x.width, sums.data(),
                           group == last && !weight.is_packed() ? next : Upcoming{});
      store(sums, group, panel);
    }
  }

 private:
  int32_t tokens_in(int32_t group) const {
    return std::min(kGroupTokens, live_ - group * kGroupTokens);
  }
  uint32_t* packed(int32_t group) const { return packed_ + int64_t{group} * group_words_; }

  void store(Sums& sums, int32_t group, int32_t panel) const {
    PanelOutputs(simd_, args_, Activations::kBf16)
        .store(std::span(sums).first(tokens_in(group) * kPanelRows), group * kGroupTokens, panel);
  }

  const Simd& simd_;
  const LinearArgs& args_;
  int32_t live_;
  int32_t group_words_;
  size_t panel_bytes_;
  uint32_t* packed_ = nullptr;
};

}  // namespace

void run(Cpu& cpu, const LinearArgs& args) {
  if (args.weight.has_two_encodings()) {
    for (const LinearArgs& half : halves_of(args)) run(cpu, half);
    return;
  }
  if (*args.rows.live == 0) return;
  if (cpu.activations.of(args.weight.encoding) == Activations::kInt8) return run_in_int8(cpu, args);
  const PanelProducts products(cpu, args);
  const int32_t panels = panels_of(args.weight);
  const int32_t band = products.band();
  cpu.pool->run_with_next(
      divide_up(products.groups(), band) * panels, [&](int32_t task, int32_t next) {
        products.multiply(task / panels * band, task % panels,
                          next < 0 ? std::nullopt : std::optional(next % panels));
      });
}

}  // namespace reprise::cpu
