#pragma once

// A packed matrix on a GPU: strips of 16 rows, whose tiles are dealt to a warp's lanes as the left
// operands of mma. So a lane loads its codes in one access, and decodes them with no exchange.
// The host compiles this too, which lets the layout be tested without a GPU.
//
// Lane 4g + t has rows g and g + 8. Its quads 0 to 3 belong to the first, one for each 16 columns,
// and hold columns 2t, 2t + 1, 2t + 8 and 2t + 9 of those. In a header the two rows are neighbours.
//
// With a codebook, lane 4g + t has a cell instead: half t % 2 of the tile, in row g + 8 · (t / 2).
// It looks up its four octets, and the four lanes then exchange their codes.

#include "kernels/linear/packed_layout.h"

#ifdef __CUDACC__
#include "kernels/linear/cuda/shared_codebook.cuh"
#endif

namespace reprise::cuda {

using StripLayout = PackedLayout<16>;

/// Where a tile has a lane's `word`. A lane's words of one plane stand together, up to four.
REPRISE_INLINE constexpr int32_t plane_place(const CodeForm& form, int32_t word, int32_t lane) {
  const bool is_low = word < form.low_bits;
  const int32_t together = !is_low ? form.high_bits : form.low_bits < 4 ? form.low_bits : 4;
  const int32_t within = (is_low ? word : word - form.low_bits) % together;
  return (word - within) * 32 + lane * together + within;
}

/// Deals the codes of a row's tile to the four lanes that have row `slot` of a strip.
REPRISE_ANYWHERE inline void write_lanes(const CodeForm& form, int32_t slot,
                                         const uint32_t (&quads)[kPackedColumns / 4],
                                         uint32_t* codes) {
  const int32_t half = slot / 8;
  for (int32_t t = 0; t < 4; ++t) {
    uint32_t words[8] = {};
    uint32_t masks[8] = {};
    for (int32_t step = 0; step < 4; ++step) {
      const auto two = [&](int32_t column) { return quads[column / 4] >> column % 4 * 8 & 0xFFFF; };
      split_quad(form, 4 * half + step, two(16 * step + 2 * t) | two(16 * step + 2 * t + 8) << 16,
                 [&](int32_t word, uint32_t bits, uint32_t mask) {
                   words[word] |= bits;
                   masks[word] |= mask;
                 });
    }
    for (int32_t word = 0; word < form.bits(); ++word) {
      uint32_t* to = codes + plane_place(form, word, slot % 8 * 4 + t);
      if (masks[word] == UINT32_MAX) {
        *to = words[word];
      } else if (masks[word] != 0) {
        // A plane of one bit has both of the lane's rows in one word.
#ifdef __CUDA_ARCH__
        atomicAnd(to, ~masks[word]);
        atomicOr(to, words[word]);
#else
        *to = (*to & ~masks[word]) | words[word];
#endif
      }
    }
  }
}

/// Writes one tile of a row, from the row as it is given to `store_rows`.
REPRISE_ANYWHERE inline void write_strip_tile(const Matrix& matrix, int32_t row, int32_t tile,
                                              const void* blocks) {
  const StripLayout layout(matrix);
  uint32_t* strip = layout.band(matrix, StripLayout::slot_of(matrix, row) / 16);
  const int32_t slot = StripLayout::slot_of(matrix, row) % 16;
  const int32_t first = StripLayout::given(matrix, tile);
  uint32_t* codes = strip + layout.first_code + tile * layout.tile_words;
  uint32_t quads[kPackedColumns / 4] = {};
  with_stored_row(matrix.encoding, blocks, matrix.columns, [&]<typename Row>(const Row& given) {
    if (tile % (1 << layout.span_shift) == 0)
      layout.write_header(matrix, given, tile >> layout.span_shift,
                          strip + slot % 8 * 2 + slot / 8);
    constexpr Codebook kCodebook = form_of(Row::kStoredAs).codes.codebook;
    if constexpr (kCodebook == Codebook::kNone) {
      given.read_codes(first, quads);
    } else {
      for (int32_t part = 0; part < 2; ++part) {
        CellPlanes<kCodebook, 32>::store(given.cell_at(first + 32 * part), codes,
                                         slot % 8 * 4 + slot / 8 * 2 + part);
      }
    }
  });
  if (const CodeForm form = form_of(matrix.encoding).codes; !form.has_codebook())
    write_lanes(form, slot, quads, codes);
}

template <int32_t kCount>
struct alignas(sizeof(uint32_t) * kCount) WordsTogether {
  uint32_t words[kCount];
};

// In the classes below, `load` uses nothing that it loads, so it does not wait. `half` is 0 for the
// lane's first row and 1 for its second.

/// The scales of a lane's two rows in one tile.
template <WeightEncoding kEncoding>
class LaneScales {
 public:
  using D = Decoding<kEncoding, OneLane>;

  REPRISE_INLINE void load(const StripLayout& layout, const uint32_t* strip, int32_t tile,
                           int32_t lane) {
    const HeaderPlace place = layout.header<kEncoding>(tile);
    const auto rows_at = [&](uint32_t word) {
      return *reinterpret_cast<const WordsTogether<2>*>(strip + (word + lane / 4 * 2));
    };
    shared_ = rows_at(place.shared);
    if constexpr (kOwnBits != 0) low_ = rows_at(place.low);
    if constexpr (!kIsOwnAWord) {
      high_ = rows_at(place.high);
      shift_ = place.shift;
    }
  }

  REPRISE_INLINE ScaleBits<uint32_t> bits(int32_t half) const {
    uint32_t own = low_.words[half];
    if constexpr (!kIsOwnAWord) own = StripLayout::own_bits(own, high_.words[half], shift_);
    return {shared_.words[half], own};
  }
  REPRISE_INLINE D::Scale operator()(int32_t half, int32_t group) const {
    return D::scale(bits(half), group);
  }

 private:
  static constexpr int32_t kOwnBits = D::kScales.own_bits();
  static constexpr bool kIsOwnAWord = kOwnBits % 32 == 0 && D::kScales.shared_bits() == 32;

  WordsTogether<2> shared_ = {};
  WordsTogether<2> low_ = {};
  WordsTogether<2> high_ = {};
  int32_t shift_ = 0;
};

REPRISE_INLINE inline uint32_t pair_of(float first, float second) {
#ifdef __CUDA_ARCH__
  uint32_t pair = 0;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
#else
  return to_bf16(first).bits | uint32_t{to_bf16(second).bits} << 16;
#endif
}

/// A lane's codes in one tile.
template <WeightEncoding kEncoding>
class LanePlanes {
 public:
  using D = Decoding<kEncoding, OneLane>;
  static constexpr int32_t kBits = D::kCodes.bits();
  static constexpr int32_t kTileWords = 32 * kBits;

  REPRISE_INLINE void load(const uint32_t* tile, int32_t lane) {
    load_words<kLow == 2 ? 2 : 4, 0>(tile, lane);
    if constexpr (kLow == 8) load_words<4, 4>(tile, lane);
    if constexpr (kBits > kLow) load_words<kBits - kLow, kLow>(tile, lane);
  }

  /// Calls `take(step, part, pair)` with each of the four parts of a left operand, as two bf16
  /// values, for each 16 columns. `scales` is called like LaneScales.
  template <typename Scales, typename Take>
  REPRISE_INLINE void decode(const Scales& scales, const Take& take) const {
    constexpr int32_t kGroupSteps = 4 / D::kGroups;
    REPRISE_UNROLL
    for (int32_t half = 0; half < 2; ++half) {
      REPRISE_UNROLL
      for (int32_t group = 0; group < D::kGroups; ++group) {
        const typename D::Scale scale = scales(half, group);
        REPRISE_UNROLL
        for (int32_t step = group * kGroupSteps; step < (group + 1) * kGroupSteps; ++step) {
          float four[4];
          D::values(D::quad([&](int32_t word) { return planes_[word]; }, 4 * half + step), scale,
                    four);
          take(step, half, pair_of(four[0], four[1]));
          take(step, 2 + half, pair_of(four[2], four[3]));
        }
      }
    }
  }

  /// Calls `take(half, step, quad)` with the codes of each 16 columns, as `D::bytes` has them.
  template <typename Take>
  REPRISE_INLINE void unpack(const Take& take) const {
    REPRISE_UNROLL
    for (int32_t i = 0; i < kLaneQuads; ++i) {
      take(i / 4, i % 4,
           D::bytes(D::levelled(D::quad([&](int32_t word) { return planes_[word]; }, i))));
    }
  }

 private:
  static constexpr int32_t kLow = D::kCodes.low_bits;

  template <int32_t kCount, int32_t kFirst>
  REPRISE_INLINE void load_words(const uint32_t* tile, int32_t lane) {
    constexpr CodeForm kForm = form_of(kEncoding).codes;
    const auto loaded =
        *reinterpret_cast<const WordsTogether<kCount>*>(tile + plane_place(kForm, kFirst, lane));
    REPRISE_UNROLL
    for (int32_t i = 0; i < kCount; ++i) planes_[kFirst + i] = loaded.words[i];
  }

  uint32_t planes_[kBits] = {};
};

/// Like LanePlanes, for an encoding with a codebook. All lanes of a warp must decode together,
/// after `share_codebook`.
template <WeightEncoding kEncoding>
class LaneCell {
 public:
  using D = Decoding<kEncoding, OneLane>;
  static constexpr Codebook kCodebook = D::kCodes.codebook;
  static constexpr int32_t kTileWords = 8 * shape_of(kCodebook).bytes();

  REPRISE_INLINE void load(const uint32_t* tile, int32_t lane) {
    cell_ = Planes::template load<OneLane>(tile, lane);
    lane_ = lane;
#ifndef __CUDA_ARCH__
    tile_ = tile;
#endif
  }

  template <typename Scales, typename Take>
  REPRISE_INLINE void decode(const Scales& scales, const Take& take) const {
    uint32_t evens[4];
    uint32_t odds[4];
    REPRISE_UNROLL
    for (int32_t octet = 0; octet < 4; ++octet) {
      const uint32_t pairs = exchanged(octet);
      evens[octet] = D::levelled(D::nibbles(pairs, 0));
      odds[octet] = D::levelled(D::nibbles(pairs, 1));
    }
    constexpr int32_t kGroupOctets = 8 / D::kGroups;
    REPRISE_UNROLL
    for (int32_t half = 0; half < 2; ++half) {
      REPRISE_UNROLL
      for (int32_t group = 0; group < D::kGroups; ++group) {
        const typename D::Scale scale = scales(half, group);
        REPRISE_UNROLL
        for (int32_t octet = group * kGroupOctets; octet < (group + 1) * kGroupOctets; ++octet) {
          const int32_t cell = 2 * half + octet / 4;
          take(octet / 2, octet % 2 * 2 + half,
               pair_of(D::value(evens[octet % 4], cell, scale),
                       D::value(odds[octet % 4], cell, scale)));
        }
      }
    }
  }

  template <typename Take>
  REPRISE_INLINE void unpack(const Take& take) const {
    REPRISE_UNROLL
    for (int32_t within = 0; within < 2; ++within) {
      const uint32_t first = exchanged(2 * within);
      const uint32_t second = exchanged(2 * within + 1);
      REPRISE_UNROLL
      for (int32_t cell = 0; cell < 4; ++cell) {
        const uint32_t pairs = OneLane::pick_bytes(first, second, 0x4400 + 0x1111 * cell);
        const uint32_t quad = (pairs & 0x000F000F) | (pairs >> 4 & 0x0F000F00);
        take(cell / 2, cell % 2 * 2 + within, D::levelled(quad));
      }
    }
  }

 private:
  using Planes = CellPlanes<kCodebook, 32>;

  /// Byte c has this lane's two columns of that octet in the cell of lane 4g + c: a transposition
  /// of 4 × 4 bytes, first between neighbours and then between pairs.
  REPRISE_INLINE uint32_t exchanged(int32_t octet) const {
    const auto with_neighbour = [](int32_t lane, uint32_t own, uint32_t other) {
      return OneLane::pick_bytes(own, other, (lane & 1) != 0 ? 0x3715 : 0x6240);
    };
    const auto with_other_pair = [](int32_t lane, uint32_t own, uint32_t other) {
      return OneLane::pick_bytes(own, other, (lane & 2) != 0 ? 0x3276 : 0x5410);
    };
#ifdef __CUDA_ARCH__
    uint32_t word = octet_of<kCodebook, OneLane>(cell_, octet, nearest_entries(kCodebook));
    word = with_neighbour(lane_, word, __shfl_xor_sync(UINT32_MAX, word, 1));
    return with_other_pair(lane_, word, __shfl_xor_sync(UINT32_MAX, word, 2));
#else
    // The host has no other lanes to ask, so it does their work too.
    const auto looked_up = [&](int32_t lane) {
      return octet_of<kCodebook, OneLane>(Planes::template load<OneLane>(tile_, lane), octet);
    };
    const auto half_way = [&](int32_t lane) {
      return with_neighbour(lane, looked_up(lane), looked_up(lane ^ 1));
    };
    return with_other_pair(lane_, half_way(lane_), half_way(lane_ ^ 2));
#endif
  }

  Cell<uint32_t> cell_ = {};
  int32_t lane_ = 0;
  const uint32_t* tile_ = nullptr;
};

template <WeightEncoding kEncoding>
using LaneCodes = std::conditional_t<form_of(kEncoding).codes.has_codebook(), LaneCell<kEncoding>,
                                     LanePlanes<kEncoding>>;

/// All that a lane needs of one tile.
template <WeightEncoding kEncoding>
class LaneTile {
 public:
  REPRISE_INLINE void load(const StripLayout& layout, const uint32_t* strip, int32_t tile,
                           int32_t lane) {
    codes_.load(strip + (layout.first_code + tile * LaneCodes<kEncoding>::kTileWords), lane);
    scales_.load(layout, strip, tile, lane);
  }

  template <typename Take>
  REPRISE_INLINE void decode(const Take& take) const {
    codes_.decode(scales_, take);
  }

  // These two serve a product in integers.
  template <typename Take>
  REPRISE_INLINE void unpack(const Take& take) const {
    codes_.unpack(take);
  }
  REPRISE_INLINE auto integer_scale(int32_t half, int32_t group) const {
    return Decoding<kEncoding, OneLane>::integer_scale(scales_.bits(half), group);
  }

 private:
  LaneCodes<kEncoding> codes_;
  LaneScales<kEncoding> scales_;
};

}  // namespace reprise::cuda
