#pragma once

// The loops of simd.h that read packed panels. The warning in simd_loops.h holds here too.
//
// A tile's codes are uint32_t[code bits][64 lanes]. Lane 2r has the even columns of row r, and lane
// 2r + 1 the odd ones, so the lanes' values side by side are two columns of a bf16 panel. With a
// codebook, a tile has each row's first cell and then each row's second.

#include "kernels/device/cpu/simd.h"
#include "kernels/linear/packed_layout.h"

namespace reprise::cpu {

inline constexpr int32_t kPanelLanes = 2 * kPanelRows;
/// The most tokens for which a panel is decoded in registers.
inline constexpr int32_t kDirectTokens = 4;

template <Codebook kCodebook>
using PanelCells = CellPlanes<kCodebook, 2 * kPanelRows>;

struct PackedPanel {
  WeightEncoding encoding;
  PackedLayout<kPanelRows> layout;
  int32_t columns;
  const uint32_t* words;
  /// What the loops fetch meanwhile.
  Upcoming next;

  [[gnu::always_inline]] const uint32_t* codes(int32_t tile) const {
    return words + layout.first_code + tile * layout.tile_words;
  }
};

/// What `Decoding` and the loops below ask of vectors, in operations that all of them have. An
/// instruction set hides those for which it has something better, and adds:
///
/// - `half_of(low, high, odd)`: every other lane of two vectors, in an order that suits it.
/// - `swap_rows(rows)`, which goes between that order and the rows' own.
template <typename I>
struct VectorLanes : I {
  using Words = I::Words;
  using Floats = I::Floats;
  static constexpr int32_t kWidth = sizeof(Words) / sizeof(uint32_t);

  /// Rounds once, for any operands.
  static Floats fused(Floats a, Floats b, Floats sum) { return I::multiply_add(a, b, sum); }

  static Words move_byte(Words words, int32_t from, int32_t to, uint32_t frame) {
    const Words moved = from >= to ? words >> 8 * (from - to) : words << 8 * (to - from);
    return (moved & 0xFFU << 8 * to) | frame;
  }

  /// Of signed integers.
  static Floats to_floats(Words words) {
    using Integers = decltype(words == 0);
    return __builtin_convertvector(reinterpret_cast<Integers>(words), Floats);
  }

  /// Each half of a word becomes the sum of its two bytes.
  static Words add_byte_pairs(Words bytes) {
    return (bytes & 0x00FF00FF) + (bytes >> 8 & 0x00FF00FF);
  }

  static constexpr float kByteUnit = 1;
  static Floats widen_byte(Words words, int32_t byte, uint32_t mask) {
    return to_floats(words >> 8 * byte & mask);
  }

  static constexpr float kE4m3Unit = 1;
  static Floats widen_e4m3(Words words, int32_t byte) {
    const Words top = words << (24 - 8 * byte);
    const auto normal = reinterpret_cast<Floats>((top >> 4 & 0x07F00000) + (120U << 23));
    // A subnormal was given a leading one. For any other, this is at least as large.
    const Floats subnormal = normal + normal - 0x1p-6F;
    const Floats magnitude = subnormal < normal ? subnormal : normal;
    return reinterpret_cast<Floats>(reinterpret_cast<Words>(magnitude) | (top & 0x80000000));
  }

  template <Levels kLevels>
  static Words levels(Words codes) {
    for (int32_t i = 0; i < kWidth; ++i) codes[i] = OneLane::levels<kLevels>(codes[i]);
    return codes;
  }

  /// One number of `from` for each lane.
  template <typename Narrow>
  static Words load_each(const Narrow* from) {
    Words words;
    if constexpr (sizeof(Narrow) == sizeof(uint32_t)) {
      __builtin_memcpy(&words, from, sizeof(words));
    } else {
      for (int32_t i = 0; i < kWidth; ++i) words[i] = from[i];
    }
    return words;
  }

  static Words gather(const uint32_t* table, Words indices) {
    for (int32_t i = 0; i < kWidth; ++i) indices[i] = table[indices[i]];
    return indices;
  }

  /// All that is not finite becomes one NaN, which every way of rounding to bf16 keeps.
  static Floats widen_half(Words words) {
    const Words magnitude = words & 0x7FFF;
    const Words normal = (magnitude << 13) + (112U << 23);
    // With the least normal exponent, a subnormal is too large by that power of two.
    const Floats subnormal = reinterpret_cast<Floats>(normal + (1U << 23)) - 0x1p-14F;
    const Words bits = magnitude < 0x0400    ? reinterpret_cast<Words>(subnormal)
                       : magnitude >= 0x7C00 ? Words{} + 0x7FC00000
                                             : normal;
    return reinterpret_cast<Floats>(bits | (words & 0x8000) << 16);
  }

  /// Half a vector's worth of words, each in two lanes.
  static Words load_twice(const uint32_t* from) {
    Words words;
    for (int32_t i = 0; i < kWidth; ++i) words[i] = from[i / 2];
    return words;
  }

  /// The values of `first` and then those of `second`, as bf16.
  static Words narrow(Floats first, Floats second) {
    const auto rounded = [](Floats values) {
      const auto bits = reinterpret_cast<Words>(values);
      return bits + 0x7FFF + (bits >> 16 & 1);
    };
    return I::high_halves(rounded(first), rounded(second));
  }
};

template <typename L>
struct PackedLoops {
  using Words = L::Words;
  using Floats = L::Floats;
  static constexpr int32_t kWidth = L::kWidth;

  /// It takes a step for each tile's header, and one for each quad.
  [[gnu::always_inline]] static Fetcher fetcher_for(const PackedPanel& panel, int32_t passes = 1) {
    return {panel.next, static_cast<size_t>(passes * panel.layout.tiles * (1 + kLaneQuads))};
  }

  /// Calls `take(quad, pair, v, words)` with columns 8 · quad + 2 · pair and the next, as vector
  /// `v` of `kVectors` from `first_row` of a bf16 panel. For each vector the columns ascend.
  template <WeightEncoding kEncoding, int32_t kVectors, typename Take>
  [[gnu::always_inline]] static void decode_tile(const PackedPanel& panel, int32_t tile,
                                                 int32_t first_row, Fetcher& fetcher,
                                                 const Take& take) {
    using D = Decoding<kEncoding, L>;
    constexpr int32_t kGroupQuads = kLaneQuads / D::kGroups;
    const uint32_t* codes = panel.codes(tile);
    fetcher.step();
    ScaleBits<Words> bits[2 * kVectors];
#pragma GCC unroll 4
    for (int32_t i = 0; i < 2 * kVectors; ++i)
      bits[i] = scale_bits<kEncoding>(panel, tile, first_row + i * kWidth / 2, L::load_twice);
    for (int32_t group = 0; group < D::kGroups; ++group) {
      if (tile * kPackedColumns + group * D::kGroupColumns >= panel.columns) break;
      typename D::Scale scales[2 * kVectors];
#pragma GCC unroll 4
      for (int32_t i = 0; i < 2 * kVectors; ++i) scales[i] = D::scale(bits[i], group);
#pragma GCC unroll 1
      for (int32_t quad = group * kGroupQuads; quad < (group + 1) * kGroupQuads; ++quad) {
        fetcher.step();
#pragma GCC unroll 2
        for (int32_t v = 0; v < kVectors; ++v) {
          Floats first[4];
          Floats second[4];
          const TwoQuads quads = quads_of<kEncoding>(codes, first_row + v * kWidth, quad);
          D::values(quads.first, scales[2 * v], first);
          D::values(quads.second, scales[2 * v + 1], second);
#pragma GCC unroll 4
          for (int32_t i = 0; i < 4; ++i)
            take(tile * kLaneQuads + quad, i, v, L::narrow(first[i], second[i]));
        }
      }
    }
  }

  static void decode_panel(const PackedPanel& panel, uint32_t* to) {
    with_form(panel.encoding, [&]<WeightEncoding kEncoding>() { decode_as<kEncoding>(panel, to); });
  }

  /// Of a tile's rows from `first_row` on, which `load(words)` deals to the lanes.
  template <WeightEncoding kEncoding, typename Load>
  [[gnu::always_inline]] static ScaleBits<Words> scale_bits(const PackedPanel& panel, int32_t tile,
                                                            int32_t first_row, const Load& load) {
    const HeaderPlace place = panel.layout.template header<kEncoding>(tile);
    const uint32_t* header = panel.words + first_row;
    __builtin_prefetch(header + place.high + 8 * kPanelRows);
    ScaleBits<Words> bits = {.shared = load(header + place.shared)};
    if constexpr (constexpr int32_t kOwn = form_of(kEncoding).scales.own_bits(); kOwn != 0) {
      bits.own = PackedLayout<kPanelRows>::own_bits(load(header + place.low),
                                                    load(header + place.high), place.shift);
    }
    return bits;
  }

  /// The codes of an octet, for a vector's worth of a tile's rows from `first_row` on.
  template <Codebook kCodebook>
  [[gnu::always_inline]] static Words octets_of(const uint32_t* tile, int32_t first_row,
                                                int32_t octet) {
    const int32_t index = octet / 4 * kPanelRows + first_row;
    __builtin_prefetch(tile + octet % 4 * kPanelLanes + index + kAheadCodeWords);
    return octet_of<kCodebook, L>(PanelCells<kCodebook>::template load<L>(tile, index), octet % 4);
  }

  /// The `levelled` codes of an octet's even columns, and of its odd ones. Each lane has one of a
  /// tile's rows from `first_row` on, in the order of `half_of`.
  template <WeightEncoding kEncoding>
  [[gnu::always_inline]] static void load_halves(const uint32_t* tile, int32_t first_row,
                                                 int32_t octet, Words (&halves)[2]) {
    using D = Decoding<kEncoding, L>;
    if constexpr (D::kCodes.has_codebook()) {
      const Words octets = L::swap_rows(octets_of<D::kCodes.codebook>(tile, first_row, octet));
      halves[0] = D::levelled(D::nibbles(octets, 0));
      halves[1] = D::levelled(D::nibbles(octets, 1));
    } else {
      const auto low = plane(tile + 2 * first_row);
      const auto high = plane(tile + 2 * first_row + kWidth);
#pragma GCC unroll 2
      for (int32_t odd = 0; odd < 2; ++odd) {
        halves[odd] = D::levelled(D::quad(
            [&](int32_t word) { return L::half_of(low(word), high(word), odd != 0); }, octet));
      }
    }
  }

  struct TwoQuads {
    Words first;
    Words second;
  };

  /// The lanes of a vector's worth of a tile's rows from `first_row` on, in two vectors.
  template <WeightEncoding kEncoding>
  [[gnu::always_inline]] static TwoQuads quads_of(const uint32_t* tile, int32_t first_row,
                                                  int32_t quad) {
    using D = Decoding<kEncoding, L>;
    if constexpr (D::kCodes.has_codebook()) {
      uint32_t octets[kWidth];
      const Words looked_up = octets_of<D::kCodes.codebook>(tile, first_row, quad);
      __builtin_memcpy(octets, &looked_up, sizeof(octets));
      Words shifts;
      for (int32_t i = 0; i < kWidth; ++i) shifts[i] = i % 2 * 4;
      return {D::nibbles(L::load_twice(octets) >> shifts, 0),
              D::nibbles(L::load_twice(octets + kWidth / 2) >> shifts, 0)};
    } else {
      const uint32_t* lanes = tile + 2 * first_row;
      return {D::quad(plane(lanes), quad), D::quad(plane(lanes + kWidth), quad)};
    }
  }

 private:
  /// The hardware's prefetcher stops at each page. On Zen 4 a whole page ahead is a tenth slower.
  static constexpr int32_t kAheadCodeWords = 512;

  /// What `Decoding::quad` reads a vector of lanes through.
  [[gnu::always_inline]] static auto plane(const uint32_t* lanes) {
    return [lanes](int32_t word) {
      Words words;
      __builtin_prefetch(lanes + word * kPanelLanes + kAheadCodeWords);
      __builtin_memcpy(&words, lanes + word * kPanelLanes, sizeof(words));
      return words;
    };
  }

  template <WeightEncoding kEncoding>
  [[gnu::flatten]] static void decode_as(PackedPanel panel, uint32_t* to) {
    Fetcher fetcher = fetcher_for(panel, kPanelRows / kWidth);
    for (int32_t tile = 0; tile < panel.layout.tiles; ++tile) {
#pragma GCC unroll 1
      for (int32_t row = 0; row < kPanelRows; row += kWidth) {
        decode_tile<kEncoding, 1>(
            panel, tile, row, fetcher, [&](int64_t quad, int32_t pair, int32_t, Words words) {
              __builtin_memcpy(to + (4 * quad + pair) * kPanelRows + row, &words, sizeof(words));
            });
      }
    }
  }
};

}  // namespace reprise::cpu
