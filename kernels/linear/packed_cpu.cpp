#include "kernels/linear/packed_cpu.h"

#include <algorithm>
#include <vector>

#include "kernels/codecs/seeded_blocks.h"

namespace reprise::cpu {
namespace {

/// Bytes 0 and 2 of `first`, and then those of `second`.
uint32_t even_bytes(uint32_t first, uint32_t second) {
  const auto two = [](uint32_t word) { return (word & 0xFF) | (word >> 8 & 0xFF00); };
  return two(first) | two(second) << 16;
}

template <WeightEncoding kEncoding>
[[gnu::flatten]] void write_codes(const StoredRow& given, int32_t first, uint32_t* lanes) {
  constexpr Codec kCodec = codec_of(kEncoding);
  uint32_t quads[2 * kLaneQuads];
  given.read_codes(first, quads);
  for (int32_t parity = 0; parity < 2; ++parity) {
    uint32_t planes[kCodec.code_bits()] = {};
    for (int32_t i = 0; i < kLaneQuads; ++i) {
      split_quad(kCodec, i, even_bytes(quads[2 * i] >> 8 * parity, quads[2 * i + 1] >> 8 * parity),
                 [&](int32_t word, uint32_t bits, uint32_t) { planes[word] |= bits; });
    }
    for (int32_t word = 0; word < kCodec.code_bits(); ++word)
      lanes[word * kPanelLanes + parity] = planes[word];
  }
}

// Not inlined into the pool's task, which is compiled for each width of vector.
[[gnu::noinline]] void write_row(const Matrix& matrix, int32_t row, const void* blocks) {
  const PanelLayout layout(matrix);
  const int32_t slot = PanelLayout::slot_of(matrix, row);
  uint32_t* panel = layout.band(matrix, slot / kPanelRows);
  const StoredRow given(matrix.encoding, blocks, matrix.columns);
  for (int32_t span = 0; span < layout.tiles >> layout.span_shift; ++span)
    layout.write_header(matrix, given, span, panel + slot % kPanelRows);
  uint32_t* lanes = panel + layout.first_code + slot % kPanelRows * 2;
  with_packed(matrix.encoding, [&]<WeightEncoding kEncoding>() {
    for (int32_t tile = 0; tile < layout.tiles; ++tile, lanes += layout.tile_words) {
      write_codes<kEncoding>({kEncoding, blocks, matrix.columns}, PanelLayout::given(matrix, tile),
                             lanes);
    }
  });
}

template <typename Task>
void for_each_band(ThreadPool& pool, int32_t rows, const Task& task) {
  pool.run(divide_up(rows, kPanelRows), [&](int32_t index) {
    task(index * kPanelRows, std::min(rows, (index + 1) * kPanelRows));
  });
}

}  // namespace

void store_packed_rows(ThreadPool& pool, const Matrix& matrix, int32_t first_row, int32_t rows,
                       const void* blocks) {
  const int64_t row_bytes = codec_of(matrix.encoding).row_bytes(matrix.columns);
  for_each_band(pool, rows, [&](int32_t first, int32_t end) {
    for (int32_t row = first; row < end; ++row)
      write_row(matrix, first_row + row, static_cast<const std::byte*>(blocks) + row * row_bytes);
  });
}

void randomise_packed_rows(ThreadPool& pool, const Matrix& matrix, int32_t first_row, int32_t rows,
                           UniformStream like) {
  const SeededBlocks seeded(matrix.encoding, like);
  const int64_t count = matrix.columns / codec_of(matrix.encoding).block_columns;
  for_each_band(pool, rows, [&](int32_t first, int32_t end) {
    std::vector<uint8_t> blocks(count * seeded.block_bytes());
    for (int32_t row = first; row < end; ++row) {
      for (int64_t i = 0; i < count; ++i)
        seeded.write(row * count + i, &blocks[i * seeded.block_bytes()]);
      write_row(matrix, first_row + row, blocks.data());
    }
  });
}

void read_packed_row(const Matrix& matrix, int32_t row, float* values) {
  const PanelLayout layout(matrix);
  const uint32_t* panel = layout.band(matrix, row / kPanelRows);
  const uint32_t* header = panel + row % kPanelRows;
  with_packed(matrix.encoding, [&]<WeightEncoding kEncoding>() {
    using D = Decoding<kEncoding, OneLane>;
    for (int32_t column = 0; column < matrix.columns; column += 8) {
      const int32_t tile = column / kPackedColumns;
      const int32_t within = column % kPackedColumns;
      const HeaderPlace place = layout.header<kEncoding>(tile);
      ScaleBits<uint32_t> bits{header[place.shared], 0};
      if constexpr (D::kCodec.own_bits() != 0)
        bits.own = PanelLayout::own_bits(header[place.low], header[place.high], place.shift);
      const auto scale = D::scale(bits, within / D::kCodec.group_columns);
      const uint32_t* lanes =
          panel + layout.first_code + tile * layout.tile_words + row % kPanelRows * 2;
      for (int32_t parity = 0; parity < 2; ++parity) {
        const auto plane = [&](int32_t word) { return lanes[word * kPanelLanes + parity]; };
        float four[4];
        D::values(D::quad(plane, within / 8), scale, four);
        for (int32_t i = 0; i < 4; ++i)
          values[column + 2 * i + parity] = to_float(to_bf16(four[i]));
      }
    }
  });
}

}  // namespace reprise::cpu
