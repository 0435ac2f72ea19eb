#pragma once

// A packed matrix on any device is *bands* of rows: a CPU's panels, or a GPU's strips. A band is
// the headers of all its spans, and then the codes of all its tiles, in 32-bit words.
//
// - A *tile* is 64 columns. Its codes are dealt to lanes, 32 each, in the device's own order.
// - A *span* is the tiles that share a scale and a minimum. A row's header for it is a string of
//   bits: those that are shared, and then each tile's own (see ScaleBits).

#include "kernels/codecs/stored_row.h"
#include "kernels/linear/matrix.h"
#include "kernels/support/rows.h"

namespace reprise {

/// The words of a band's headers that hold a tile's scale bits, for the band's first row.
struct HeaderPlace {
  int32_t shared;
  /// The own bits start at bit `shift` of `low`, and may end in `high`.
  int32_t low;
  int32_t high;
  int32_t shift;
};

template <int32_t kBandRows>
struct PackedLayout {
  int32_t tiles;
  /// A span is 1 << span_shift tiles.
  int32_t span_shift;
  /// For one row and one span.
  int32_t header_words;
  int32_t tile_words;
  int32_t first_code;
  int32_t band_words;

  REPRISE_ANYWHERE explicit PackedLayout(const Matrix& matrix) {
    const Codec codec = codec_of(matrix.encoding);
    tiles = divide_up(matrix.columns, kPackedColumns);
    span_shift = codec.factor_bits == 0 ? 0 : matrix.given_columns.is_plain() ? 2 : 1;
    header_words = divide_up(codec.shared_bits() + (codec.own_bits() << span_shift), 32);
    tile_words = kBandRows * kPackedColumns * codec.code_bits() / 32;
    first_code = (tiles >> span_shift) * header_words * kBandRows;
    band_words = first_code + tiles * tile_words;
  }

  REPRISE_INLINE uint32_t* band(const Matrix& matrix, int32_t index) const {
    return static_cast<uint32_t*>(matrix.data) + int64_t{index} * band_words;
  }
  size_t bytes(const Matrix& matrix) const {
    return sizeof(uint32_t) * band_words * divide_up(matrix.rows, kBandRows);
  }

  /// The row's place among the bands' rows. A band of a gated matrix is gate rows, and then as many
  /// of their up rows.
  REPRISE_ANYWHERE static int32_t slot_of(const Matrix& matrix, int32_t row) {
    if (!matrix.gated) return row;
    constexpr int32_t kHalf = kBandRows / 2;
    const int32_t output = row % (matrix.rows / 2);
    return output / kHalf * kBandRows + output % kHalf + (row == output ? 0 : kHalf);
  }

  template <WeightEncoding kEncoding>
  REPRISE_INLINE HeaderPlace header(int32_t tile) const {
    constexpr Codec kCodec = codec_of(kEncoding);
    constexpr uint32_t kShared = kCodec.shared_bits();
    constexpr uint32_t kOwn = kCodec.own_bits();
    if constexpr (kCodec.factor_bits == 0) {
      const int32_t first = tile * (kOwn == 0 ? 1 : 2) * kBandRows;
      return {first, first + kBandRows, first + kBandRows, 0};
    } else {
      const int32_t first = (tile >> span_shift) * header_words * kBandRows;
      const uint32_t bit = kShared + (tile & ((1 << span_shift) - 1)) * kOwn;
      return {first, first + static_cast<int32_t>(bit / 32) * kBandRows,
              first + static_cast<int32_t>((bit + kOwn - 1) / 32) * kBandRows,
              static_cast<int32_t>(bit % 32)};
    }
  }

  /// Bits past the tile's own are left as they come.
  template <typename Words>
  REPRISE_INLINE static Words own_bits(Words low, Words high, int32_t shift) {
    return low >> shift | high << (31 - shift) << 1;
  }

  /// Writes a row's header for a span. `to` is the row's place in the band's first header word.
  REPRISE_ANYWHERE void write_header(const Matrix& matrix, const StoredRow& row, int32_t span,
                                     uint32_t* to) const {
    const Codec codec = codec_of(matrix.encoding);
    to += span * header_words * kBandRows;
    uint64_t pending = 0;
    int32_t count = codec.shared_bits();
    for (int32_t i = 0; i < 1 << span_shift; ++i) {
      const ScaleBits<uint32_t> bits = row.scale_bits(given(matrix, (span << span_shift) + i));
      if (i == 0) pending = bits.shared;
      pending |= uint64_t{bits.own} << count;
      for (count += codec.own_bits(); count >= 32; count -= 32, pending >>= 32, to += kBandRows)
        *to = static_cast<uint32_t>(pending);
    }
    if (count > 0) *to = static_cast<uint32_t>(pending);
  }

  /// The first of a tile's columns in a row that is given to `store_rows`.
  REPRISE_ANYWHERE static int32_t given(const Matrix& matrix, int32_t tile) {
    return matrix.given_columns.stored(tile * kPackedColumns);
  }
};

/// The opposite of `Decoding::quad`: calls `add(word, bits, mask)` for each plane.
template <typename Add>
REPRISE_INLINE inline void split_quad(const Codec& codec, int32_t index, uint32_t codes,
                                      const Add& add) {
  const QuadPlace low(0, codec.low_bits, index);
  add(low.word, (codes & low.mask) << low.shift, low.mask << low.shift);
  if (codec.high_bits == 0) return;
  const QuadPlace high(codec.low_bits, codec.high_bits, index);
  add(high.word, (codes >> codec.low_bits & high.mask) << high.shift, high.mask << high.shift);
}

}  // namespace reprise
