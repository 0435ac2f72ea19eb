#include "kernels/linear/int8_cpu.h"

#include <cstring>

#include "kernels/device/cpu/int8_loops.h"
#include "kernels/linear/bands_cpu.h"
#include "kernels/linear/outputs_cpu.h"
#include "kernels/linear/packed_cpu.h"

namespace reprise::cpu {
namespace {

/// Tokens whose sums for one panel stay in the first cache.
constexpr int32_t kBandTokens = 128;

template <int32_t kColumns, int32_t kPlanes>
void quantise(const Bf16* from, Int8Block<kColumns, kPlanes>& block) {
  int16_t least = INT16_MAX;
  int16_t greatest = INT16_MIN;
  for (int32_t i = 0; i < kColumns; ++i) {
    const int16_t ordered = int8::in_order(from[i].bits);
    least = std::min(least, ordered);
    greatest = std::max(greatest, ordered);
  }
  const int8::BlockScale scale(least, greatest);
  int8_t codes[kColumns];
  for (int32_t i = 0; i < kColumns; ++i) codes[i] = scale.code(to_float(from[i]));
  int16_t sum = 0;
  for (const int8_t code : codes) sum = static_cast<int16_t>(sum + code);
  block.scale = scale.scale();
  block.centre = scale.centre();
  block.sum = scale.sum(sum, kColumns);

  using Bytes [[gnu::vector_size(16)]] = int8_t;
  for (int32_t first = 0; first < kColumns; first += sizeof(Bytes)) {
    Bytes bytes;
    std::memcpy(&bytes, codes + first, sizeof(bytes));
    bytes =
        __builtin_shufflevector(bytes, bytes, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15);
    if constexpr (kPlanes == 2) {
      // Both parts are at most 8 from zero.
      const Bytes low = ((bytes & 15) ^ 8) - 8;
      std::memcpy(&block.quads[1][first / 4], &low, sizeof(low));
      bytes = (bytes >> 4) - (low >> 4);
    }
    std::memcpy(&block.quads[0][first / 4], &bytes, sizeof(bytes));
  }
}

template <typename Block, int32_t kColumns>
void multiply_in_blocks(Cpu& cpu, const LinearArgs& args) {
  const Matrix& weight = args.weight;
  const int64_t blocks = round_up(weight.columns, kPackedColumns) / kColumns;
  const int32_t live = *args.rows.live;
  cpu.packed.resize(std::max(cpu.packed.size(), sizeof(Block) / sizeof(uint32_t) * blocks * live));
  const std::vector<Band> bands = bands_of(args, kBandTokens, 4);
  const auto blocks_of = [&](const Band& band) {
    return reinterpret_cast<Block*>(cpu.packed.data()) + band.first * blocks;
  };
  std::vector<const Band*> band_of(live);
  for (const Band& band : bands) std::fill_n(&band_of[band.first], band.tokens, &band);
  cpu.for_each_row(live, [&](int32_t token) {
    if (band_of[token] == nullptr) return;
    const Band& band = *band_of[token];
    Block* to = blocks_of(band) + (token - band.first);
    for (int64_t block = 0; block < blocks; ++block, to += band.tokens) {
      if (block * kColumns < weight.columns) {
        quantise(args.x[token] + block * kColumns, *to);
      } else {
        *to = {};
      }
    }
  });

  const PanelOutputs outputs(cpu.simd, args, Activations::kInt8);
  for_each_panel(cpu, weight, bands,
                 [&](const Band& band, const Matrix& matrix, int32_t panel, Upcoming next) {
                   alignas(64) std::array<float, kBandTokens * kPanelRows> sums;
                   cpu.simd.multiply_int8({blocks_of(band), band.tokens},
                                          packed_panel_at(matrix, panel, next), sums.data());
                   for (int32_t done = 0; done < band.tokens; done += kGroupTokens) {
                     const int32_t count = std::min(kGroupTokens, band.tokens - done);
                     outputs.store(std::span(sums).subspan(done * kPanelRows, count * kPanelRows),
                                   band.first + done, panel);
                   }
                 });
}

template <int32_t kColumns>
void multiply_in_groups(Cpu& cpu, const LinearArgs& args) {
  if (cpu.simd.has_short_sums && byte_code_bits(form_of(args.weight.encoding).codes) == 8)
    return multiply_in_blocks<Int8Block<kColumns, 2>, kColumns>(cpu, args);
  multiply_in_blocks<Int8Block<kColumns, 1>, kColumns>(cpu, args);
}

}  // namespace

void run_in_int8(Cpu& cpu, const LinearArgs& args) {
  if (form_of(args.weight.encoding).scales.group_columns() == 16)
    return multiply_in_groups<16>(cpu, args);
  multiply_in_groups<32>(cpu, args);
}

}  // namespace reprise::cpu
