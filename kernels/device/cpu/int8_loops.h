#pragma once

// Multiplies int8 activations by a packed panel: see int8_math.h. A tile's codes are unpacked to
// bytes in the first cache, and all tokens pass them. The warning in simd_loops.h holds here too.

#include "kernels/device/cpu/packed_loops.h"
#include "kernels/device/cpu/simd_loops.h"

namespace reprise::cpu {

/// The bits of an unpacked code.
constexpr int32_t byte_code_bits(const CodeForm& codes) {
  return codes.has_levels() ? 8 : codes.bits();
}

/// One token's block, as the loops read it. A word has the even or the odd columns of an octet.
/// With two planes a code is 16 times its byte in the first, plus its byte in the second.
template <int32_t kColumns, int32_t kPlanes>
struct Int8Block {
  uint32_t quads[kPlanes][kColumns / 4];
  float scale;
  float centre;
  float sum;
};

/// Blocks of tokens, as Int8Block[blocks of a row][count].
struct Int8Tokens {
  const void* blocks;
  int32_t count;
};

/// One group of weights, for `kVectors` vectors of rows in the order of `L::half_of`.
template <typename L, int32_t kColumns, int32_t kVectors = kPanelRows / L::kWidth>
struct ByteGroup {
  L::Words quads[kColumns / 4][kVectors];
  L::Floats times[kVectors];
  L::Floats plus[kVectors];
  L::Floats code_sums[kVectors];
};

/// The rest of a `Dot` whose sums have 32 bits.
template <typename Dot, typename Words>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): it has only static members
struct WideDot {
  static constexpr bool kSumsAreShort = false;

  static Words first(Words weights, Words x) { return Dot::add(Words{}, weights, x); }
  static Words widen(Words sums, int16_t) { return sums; }
};

/// `Dot` multiplies the unsigned bytes of a lane by its signed ones:
///
/// - `first(weights, x)` sums those products, and `add(sums, weights, x)` adds more.
/// - If `kSumsAreShort`, a lane has two sums of 16 bits, and `widen(sums, factor)` joins them.
template <typename L, typename Dot, int32_t kColumns, int32_t kBits>
struct ByteProduct {
  using Words = L::Words;
  using Floats = L::Floats;
  using Forms = Loops<L>;
  static constexpr int32_t kWidth = L::kWidth;
  static constexpr int32_t kQuads = kColumns / 4;
  /// Two products of whole bytes overflow 16 bits, so x is then split into nibbles.
  static constexpr int32_t kPlanes = Dot::kSumsAreShort && kBits == 8 ? 2 : 1;
  /// So many quads fit a short sum.
  static constexpr int32_t kRun =
      !Dot::kSumsAreShort || kBits == 8 || 128 >> kBits > kQuads ? kQuads : 128 >> kBits;
  using Block = Int8Block<kColumns, kPlanes>;

  /// For the group's vectors from `first_vector` on. `out` has the sums of the first of those.
  template <int32_t kTokens, int32_t kVectors, typename Group>
  [[gnu::always_inline]] static void add_block(const Group& group, int32_t first_vector,
                                               const Block* x, float* out) {
    Words totals[kTokens][kVectors] = {};
#pragma GCC unroll 4
    for (int32_t first = 0; first < kPlanes * kQuads; first += kRun) {
      const int32_t plane = first / kQuads;
      Words sums[kTokens][kVectors] = {};
      // Otherwise the compiler copies the weights to the stack, to keep them for their next use.
      if constexpr (kTokens > 1) asm volatile("" ::: "memory");
#pragma GCC unroll 8
      for (int32_t i = 0; i < kRun; ++i) {
        const int32_t quad = first % kQuads + i;
        Words weights[kVectors];
#pragma GCC unroll 4
        for (int32_t v = 0; v < kVectors; ++v) weights[v] = group.quads[quad][first_vector + v];
#pragma GCC unroll 8
        for (int32_t t = 0; t < kTokens; ++t) {
#pragma GCC unroll 4
          for (int32_t v = 0; v < kVectors; ++v) {
            const Words four = Words{} + x[t].quads[plane][quad];
            sums[t][v] =
                i == 0 ? Dot::first(weights[v], four) : Dot::add(sums[t][v], weights[v], four);
          }
        }
      }
#pragma GCC unroll 16
      for (int32_t i = 0; i < kTokens * kVectors; ++i) {
        totals[i / kVectors][i % kVectors] +=
            Dot::widen(sums[i / kVectors][i % kVectors], plane + 1 < kPlanes ? 16 : 1);
      }
    }
#pragma GCC unroll 16
    for (int32_t i = 0; i < kTokens * kVectors; ++i) {
      const int32_t t = i / kVectors;
      const int32_t v = first_vector + i % kVectors;
      const Floats term = L::fused(Forms::splat(x[t].centre), group.code_sums[v],
                                   L::to_floats(totals[t][i % kVectors]) * x[t].scale);
      float* to = out + t * kPanelRows + i % kVectors * kWidth;
      const Floats sum = L::fused(term, group.times[v], Forms::template load<Floats>(to));
      Forms::store(to, L::fused(Forms::splat(x[t].sum), group.plus[v], sum));
    }
  }

  /// Adds one group's products with `count` tokens to float[count][kPanelRows].
  static void add(const ByteGroup<L, kColumns>& group, const Block* x, int32_t count, float* out) {
    constexpr int32_t kTogether = 4;
    for (; count >= kTogether; count -= kTogether, x += kTogether, out += kTogether * kPanelRows) {
#pragma GCC unroll 1
      for (int32_t v = 0; v < kPanelRows / kWidth; v += 2)
        add_block<kTogether, 2>(group, v, x, out + v * kWidth);
    }
    constexpr int32_t kVectors = kWidth == 16 ? 2 : 4;
    for (; count > 0; --count, ++x, out += kPanelRows) {
      for (int32_t v = 0; v < kPanelRows / kWidth; v += kVectors)
        add_block<1, kVectors>(group, v, x, out + v * kWidth);
    }
  }
};

/// Unpacks the groups of one tile.
template <typename L, WeightEncoding kEncoding>
struct ByteTile {
  using D = Decoding<kEncoding, L>;
  using Words = L::Words;
  using Packed = PackedLoops<L>;
  static constexpr int32_t kGroupOctets = kLaneQuads / D::kGroups;
  /// Whether a group's quads can be added without leaving their bytes.
  static constexpr bool kAddsBytes = 2 * kGroupOctets << byte_code_bits(D::kCodes) <= 256;

  [[gnu::always_inline]] static ScaleBits<Words> scale_bits(const PackedPanel& panel, int32_t tile,
                                                            int32_t row) {
    return Packed::template scale_bits<kEncoding>(panel, tile, row, [](const uint32_t* rows) {
      return L::swap_rows(Loops<L>::template load<Words>(rows));
    });
  }

  /// Writes vector `v` of `to`, from the rows of a tile's group from `row` on.
  template <typename Group>
  [[gnu::always_inline]] static void unpack_group(const uint32_t* codes, ScaleBits<Words> bits,
                                                  int32_t group, int32_t row, Group& to,
                                                  int32_t v) {
    const typename D::Scale scale = D::integer_scale(bits, group);
    to.times[v] = scale.times;
    to.plus[v] = scale.plus;
    Words sums = {};
#pragma GCC unroll 4
    for (int32_t octet = 0; octet < kGroupOctets; ++octet) {
      Words halves[2];
      Packed::template load_halves<kEncoding>(codes, row, group * kGroupOctets + octet, halves);
#pragma GCC unroll 2
      for (int32_t odd = 0; odd < 2; ++odd) {
        const Words bytes = to.quads[2 * octet + odd][v] = D::bytes(halves[odd]);
        sums += kAddsBytes ? bytes : L::add_byte_pairs(bytes);
      }
    }
    const Words pairs = kAddsBytes ? L::add_byte_pairs(sums) : sums;
    to.code_sums[v] = L::to_floats((pairs & 0xFFFF) + (pairs >> 16));
  }

  [[gnu::noinline, gnu::flatten]] static void unpack(
      const PackedPanel& panel, int32_t tile, ByteGroup<L, D::kGroupColumns>* __restrict groups) {
#pragma GCC unroll 1
    for (int32_t v = 0; v < kPanelRows / L::kWidth; ++v) {
      const ScaleBits<Words> bits = scale_bits(panel, tile, v * L::kWidth);
#pragma GCC unroll 4
      for (int32_t i = 0; i < D::kGroups; ++i)
        unpack_group(panel.codes(tile), bits, i, v * L::kWidth, groups[i], v);
    }
  }

  /// For a single token the codes stay in registers.
  template <typename Bytes>
  [[gnu::noinline, gnu::flatten]] static void add_directly(const PackedPanel& panel, int32_t tile,
                                                           const Bytes::Block* x,
                                                           float* __restrict sums) {
#pragma GCC unroll 1
    for (int32_t row = 0; row < kPanelRows; row += L::kWidth) {
      const ScaleBits<Words> bits = scale_bits(panel, tile, row);
      // Otherwise the compiler spreads all of x over the stack, to keep it for the next rows.
      asm volatile("" : "+r"(x));
#pragma GCC unroll 4
      for (int32_t i = 0; i < D::kGroups; ++i) {
        ByteGroup<L, D::kGroupColumns, 1> group;
        unpack_group(panel.codes(tile), bits, i, row, group, 0);
        Bytes::template add_block<1, 1>(group, 0, x + i, sums + row);
      }
    }
  }
};

/// For `Simd::multiply_int8`.
template <typename L, typename Dot>
void multiply_int8(const Int8Tokens& x, const PackedPanel& panel, float* sums) {
  float* const end = sums + x.count * kPanelRows;
  for (float* at = sums; at < end; at += L::kWidth) Loops<L>::store(at, typename L::Floats{});
  with_form(panel.encoding, [&]<WeightEncoding kEncoding>() {
    using D = Decoding<kEncoding, L>;
    if constexpr (!D::kCodes.is_e4m3) {
      // Encodings share a product wherever their widths do not matter to it.
      constexpr int32_t kOwnBits = byte_code_bits(D::kCodes);
      constexpr int32_t kBits = Dot::kSumsAreShort && kOwnBits > 4 ? kOwnBits : 4;
      using Bytes = ByteProduct<L, Dot, D::kGroupColumns, kBits>;
      const auto* blocks = static_cast<const Bytes::Block*>(x.blocks);
      using Tile = ByteTile<L, kEncoding>;
      ByteGroup<L, D::kGroupColumns> groups[D::kGroups];
      Fetcher fetcher = PackedLoops<L>::fetcher_for(panel);
      for (int32_t tile = 0; tile < panel.layout.tiles; ++tile, blocks += D::kGroups * x.count) {
        for (int32_t i = 0; i <= kLaneQuads; ++i) fetcher.step();
        // Only where it gains the most, since each form of it takes a while to compile.
        if constexpr (Dot::kSumsAreShort && !D::kCodes.has_codebook()) {
          if (x.count == 1) {
            Tile::template add_directly<Bytes>(panel, tile, blocks, sums);
            continue;
          }
        }
        Tile::unpack(panel, tile, groups);
        for (int32_t i = 0; i < D::kGroups; ++i)
          Bytes::add(groups[i], blocks + i * x.count, x.count, sums);
      }
    }
  });
  for (float* at = sums; at < end; at += L::kWidth)
    Loops<L>::store(at, L::swap_rows(Loops<L>::template load<typename L::Floats>(at)));
}

}  // namespace reprise::cpu
