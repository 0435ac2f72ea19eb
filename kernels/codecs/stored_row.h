#pragma once

// GGUF's blocks, byte by byte. Nothing else knows where a file keeps a code or a factor.

#include "kernels/codecs/decoding.h"

namespace reprise {

/// A row of packed values as a file has it, at any alignment. Columns past its end read as zeros.
class StoredRow {
 public:
  REPRISE_ANYWHERE StoredRow(WeightEncoding encoding, const void* bytes, int32_t columns)
      : encoding_(encoding),
        codec_(codec_of(encoding)),
        bytes_(static_cast<const uint8_t*>(bytes)),
        columns_(columns) {}

  /// The codes of 64 columns from `first`, four to a word.
  REPRISE_ANYWHERE void read_codes(int32_t first, uint32_t (&quads)[kPackedColumns / 4]) const {
    for (int32_t run = 0; run < kPackedColumns; run += kRun) {
      const int32_t column = first + run;
      const Run codes = column < columns_ ? run_at(column) : Run{};
      for (int32_t i = 0; i < kRun / 4; ++i) quads[run / 4 + i] = codes.quads[i];
    }
  }

  /// For 64 columns from `first`.
  REPRISE_ANYWHERE ScaleBits<uint32_t> scale_bits(int32_t first) const {
    const uint8_t* block = block_of(first);
    const uint8_t* scale = block + codec_.scale_byte;
    const uint32_t minimum = codec_.has_minimum ? half_at(scale + 2) : 0;
    if (codec_.factor_bits == 0) {
      if (first + codec_.block_columns >= columns_) return {half_at(scale), minimum};
      const uint8_t* next = scale + codec_.block_bytes;
      return {half_at(scale) | half_at(next) << 16,
              codec_.has_minimum ? minimum | half_at(next + 2) << 16 : 0};
    }
    ScaleBits<uint32_t> bits{half_at(scale) | minimum << 16, 0};
    for (int32_t i = 0; i < codec_.groups(); ++i) {
      const Factors factors = factors_of(block, first % 256 / codec_.group_columns + i);
      bits.own |= factors.scale << i * codec_.factor_bits;
      if (codec_.has_minimum)
        bits.own |= factors.minimum << (codec_.groups() + i) * codec_.factor_bits;
    }
    return bits;
  }

 private:
  /// Every encoding keeps the codes of this many columns in consecutive bytes.
  static constexpr int32_t kRun = 16;

  struct Run {
    uint32_t quads[kRun / 4];

    /// Puts `bits` bits of each of 16 bytes, from bit `shift` on, into the codes at bit `place`.
    REPRISE_ANYWHERE Run& take(const uint8_t* from, int32_t shift, int32_t bits,
                               int32_t place = 0) {
      for (int32_t i = 0; i < kRun / 4; ++i)
        quads[i] |= (word_at(from + 4 * i) >> shift & ((1U << bits) - 1) * 0x01010101) << place;
      return *this;
    }
    /// The same for fifth bits that stand side by side.
    REPRISE_ANYWHERE Run& take_fifth(uint32_t bits) {
      for (int32_t i = 0; i < kRun / 4; ++i)
        quads[i] |= ((bits >> 4 * i & 15) * 0x00204081 & 0x01010101) << 4;
      return *this;
    }
    /// From two's complement to an excess of 128.
    REPRISE_ANYWHERE Run& unsign() {
      for (uint32_t& quad : quads) quad ^= 0x80808080;
      return *this;
    }
  };

  struct Factors {
    uint32_t scale;
    uint32_t minimum;
  };

  REPRISE_ANYWHERE static uint32_t half_at(const uint8_t* at) { return at[0] | at[1] << 8; }
  REPRISE_ANYWHERE static uint32_t word_at(const uint8_t* at) {
    return half_at(at) | half_at(at + 2) << 16;
  }

  REPRISE_ANYWHERE const uint8_t* block_of(int32_t column) const {
    return bytes_ + (codec_.factor_bits == 0 ? column / 32 : column / 256) * codec_.block_bytes;
  }

  REPRISE_ANYWHERE Run run_at(int32_t column) const {
    using enum WeightEncoding;
    const uint8_t* block = block_of(column);
    // A block of 256 is 8 parts of 32 columns.
    const int32_t part = column % 256 / 32;
    const int32_t at = column % 32;
    const int32_t nibble = at / 4;
    Run run{};
    switch (encoding_) {
      case kQ8_0:
        return run.take(block + 2 + at, 0, 8).unsign();
      case kQ4_0:
      case kIq4Nl:
        return run.take(block + 2, nibble, 4);
      case kQ4_1:
        return run.take(block + 4, nibble, 4);
      case kQ5_0:
        return run.take(block + 6, nibble, 4).take_fifth(word_at(block + 2) >> at);
      case kQ5_1:
        return run.take(block + 8, nibble, 4).take_fifth(word_at(block + 4) >> at);
      case kQ2K:
        return run.take(block + 16 + part / 4 * 32 + at, part % 4 * 2, 2);
      case kQ3K:
        return run.take(block + 32 + part / 4 * 32 + at, part % 4 * 2, 2)
            .take(block + at, part, 1, 2);
      case kQ4K:
        return run.take(block + 16 + part / 2 * 32 + at, part % 2 * 4, 4);
      case kQ5K:
        return run.take(block + 48 + part / 2 * 32 + at, part % 2 * 4, 4)
            .take(block + 16 + at, part, 1, 4);
      case kQ6K:
        return run.take(block + part / 4 * 64 + part % 2 * 32 + at, part % 4 / 2 * 4, 4)
            .take(block + 128 + part / 4 * 32 + at, part % 4 * 2, 2, 4);
      case kIq4Xs:
        return run.take(block + 8 + part * 16, nibble, 4);
      case kBf16:
        break;
    }
    return run;
  }

  REPRISE_ANYWHERE Factors factors_of(const uint8_t* block, int32_t group) const {
    using enum WeightEncoding;
    const auto bits = [&](int32_t byte, int32_t shift, int32_t count) {
      return uint32_t{block[byte]} >> shift & ((1U << count) - 1);
    };
    switch (encoding_) {
      case kQ2K:
        return {bits(group, 0, 4), bits(group, 4, 4)};
      case kQ3K:
        return {bits(96 + group % 8, group / 8 * 4, 4) | bits(104 + group % 4, group / 4 * 2, 2)
                                                             << 4};
      case kQ6K:
        return {bits(192 + group, 0, 8) ^ 0x80};
      case kIq4Xs:
        return {bits(4 + group / 2, group % 2 * 4, 4) | bits(2 + group / 4, group % 4 * 2, 2) << 4};
      default:
        if (group < 4) return {bits(4 + group, 0, 6), bits(8 + group, 0, 6)};
        return {bits(8 + group, 0, 4) | bits(group, 6, 2) << 4,
                bits(8 + group, 4, 4) | bits(4 + group, 6, 2) << 4};
    }
  }

  WeightEncoding encoding_;
  Codec codec_;
  const uint8_t* bytes_;
  int32_t columns_;
};

}  // namespace reprise
