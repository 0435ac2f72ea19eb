#pragma once

// Seeded matrices in each encoding.

#include <algorithm>

#include "kernels/codecs/blocks.h"
#include "kernels/codecs/seeded_blocks.h"
#include "tests/kernels/grid.h"

namespace reprise {

inline constexpr UniformStream kStream{5, -0.25F, 0.25F};
/// Six heads, as a GGUF file spreads those of two key heads.
inline constexpr Interleave kSpreadHeads{.run = 128, .groups = 2, .members = 3};

inline std::vector<WeightEncoding> packed_encodings() {
  std::vector<WeightEncoding> all;
  for (size_t i = 1; i < kWeightEncodingNames.size(); ++i)
    all.push_back(static_cast<WeightEncoding>(i));
  return all;
}

/// Narrow blocks leave the last 256 columns unfinished, and blocks of 32 half of a tile too.
inline int32_t columns_for(WeightEncoding encoding, int32_t spans) {
  const int32_t block = codec_of(encoding).block_columns;
  return 256 * spans - (block == 32 ? 96 : block % 256);
}

/// Whether a block has an fp16 at its `scale_byte`.
inline bool has_half(WeightEncoding encoding) {
  return form_of(encoding).scales.is_short() && codec_of(encoding).scale_byte >= 0;
}

/// Seeded blocks all have one magnitude of scale, and one zero. This draws their low bits.
inline void vary_scale(WeightEncoding encoding, uint64_t index, uint8_t* block) {
  const ScaleForm scales = form_of(encoding).scales;
  uint8_t* scale = block + codec_of(encoding).scale_byte;
  if (has_half(encoding) || scales.is_in_words()) scale[0] = random_bits(1, index);
  if (scales.has_minimum) scale[2] = random_bits(2, index);
  if (scales.is_in_words()) scale[1] = random_bits(3, index);
  if (scales.scaling == Scaling::kBf16Field) scale[0] = random_bits(1, index);
}

/// Rows as a file has them, and the weights that they stand for.
struct Stored {
  Stored(WeightEncoding encoding, int32_t rows, int32_t columns, Interleave order = {},
         bool varies_scales = true)
      : shape{.rows = rows, .columns = columns, .encoding = encoding, .given_columns = order} {
    const Codec codec = codec_of(encoding);
    bytes.resize(rows * codec.row_bytes(columns));
    if (encoding == WeightEncoding::kBf16) {
      values = random_grid(4, rows, columns, -0.25F, 0.25F);
      for (int32_t i = 0; i < rows; ++i)
        encode_blocks(WeightEncoding::kBf16, std::vector<float>(values[i].begin(), values[i].end()),
                      row(i));
      return;
    }
    const SeededBlocks seeded(encoding, kStream);
    for (size_t i = 0; i < bytes.size() / codec.block_bytes; ++i) {
      auto* block = reinterpret_cast<uint8_t*>(&bytes[i * codec.block_bytes]);
      seeded.write(i, block);
      if (varies_scales) vary_scale(encoding, i, block);
    }
    std::vector<float> decoded(columns);
    for (int32_t i = 0; i < rows; ++i) {
      decode_blocks(encoding, row(i), decoded);
      Row& exact = unrounded.emplace_back(columns);
      for (int32_t column = 0; column < columns; ++column)
        exact[column] = decoded[order.stored(column)];
      std::ranges::transform(exact, values.emplace_back(columns).begin(), as_bf16);
    }
  }

  std::byte* row(int32_t index) { return &bytes[index * (bytes.size() / shape.rows)]; }

  Matrix shape;
  std::vector<std::byte> bytes;
  Grid values;
  /// Packed values as their format has them, which 8-bit products take.
  Grid unrounded;
};

/// Keeps matrices on devices.
class StoredMatrices {
 public:
  /// Its padding is NaN.
  Matrix allocate(Device& device, Matrix matrix) {
    matrix.data = memory_.emplace_back(filled(device, device.matrix_bytes(matrix), 0xFF)).get();
    return matrix;
  }

  /// In two uneven parts, as a fused weight is stored.
  Matrix upload(Device& device, Stored& stored, bool gated = false) {
    Matrix matrix = stored.shape;
    matrix.gated = gated;
    matrix = allocate(device, matrix);
    const int32_t first = matrix.rows / 3 + 1;
    device.store_rows(matrix, first, matrix.rows - first, stored.row(first));
    device.store_rows(matrix, 0, first, stored.row(0));
    return matrix;
  }

 private:
  std::vector<Buffer> memory_;
};

}  // namespace reprise
