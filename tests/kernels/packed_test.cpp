// Packed weights must give the bits of the bf16 weights that they stand for. That the values
// themselves are GGUF's is tested against the Python package, in test_codecs.py.

#include <cmath>
#include <cstring>
#include <map>

#include "kernels/embed/embed.h"
#include "kernels/linear/packed_strips.h"
#include "tests/kernels/product.h"
#include "tests/kernels/stored.h"
#include "tests/support/back_end.h"

namespace reprise {
namespace {

using enum WeightEncoding;

class Packed : public BackEndTest {
 protected:
  Matrix upload(Stored& stored, bool gated = false) {
    return matrices_.upload(device(), stored, gated);
  }

  template <typename T>
  Grid multiply(const Matrix& matrix, int32_t live, int32_t capacity, bool has_bias) {
    return product_on<T>(device(), random_grid(1, live, matrix.columns), capacity, matrix,
                         has_bias ? random_row(3, matrix.rows) : Row());
  }

  /// Each pair is a live count and a capacity. They pick the forms of the kernel.
  using Counts = std::initializer_list<std::pair<int32_t, int32_t>>;

  template <typename T = Bf16>
  void expect_like_bf16(const Matrix& matrix, const Grid& values, Counts counts,
                        bool has_bias = false) {
    const DeviceMatrix plain(device(), values, matrix.gated);
    for (const auto& [live, capacity] : counts) {
      EXPECT_TRUE(same_bits(multiply<T>(matrix, live, capacity, has_bias),
                            multiply<T>(plain.matrix, live, capacity, has_bias)))
          << name_of(matrix.encoding) << ", " << matrix.rows << " x " << matrix.columns << ", "
          << live << " of " << capacity << " tokens";
    }
  }

  void expect_rows(const Matrix& table, const Grid& values) {
    StepPlan plan;
    Grid expected;
    for (const TokenId token : {table.rows - 1, 0, 9, 9, 23, 34}) {
      plan.rows.push_back({.token = token});
      expected.push_back(values[token]);
    }
    const DeviceStep step(device(), plan, limits_for(8, 1, 8, table.rows, 1), 8);
    const DeviceGrid<float> y(device(), 8, table.columns);
    device().launch(EmbedArgs{step.step, table, y.rows()});
    EXPECT_TRUE(same_bits(y.fetch(6), expected)) << name_of(table.encoding);
  }

  StoredMatrices matrices_;
};
REPRISE_ON_EVERY_BACK_END(Packed);

TEST_P(Packed, EachEncodingGivesTheBitsOfItsBf16Weights) {
  for (const WeightEncoding encoding : packed_encodings()) {
    Stored stored(encoding, 83, columns_for(encoding, 6));
    expect_like_bf16<float>(upload(stored), stored.values,
                            {{1, 8}, {3, 8}, {13, 16}, {21, 32}, {70, 96}}, true);
  }
}

TEST_P(Packed, AScaleThatIsNotFiniteGivesNanForAnyRowCount) {
  if (device().kind() != DeviceKind::kCpu) GTEST_SKIP() << "only a CPU has two ways to round";
  constexpr uint16_t kScales[] = {0x7C00, 0xFC00, 0x7C01, 0x7FFF, 0xFFFF};
  for (const WeightEncoding encoding : packed_encodings()) {
    if (!has_half(encoding)) continue;
    Stored stored(encoding, 8, 256);
    for (int32_t row = 0; row < std::ssize(kScales); ++row)
      std::memcpy(stored.row(row) + codec_of(encoding).scale_byte, &kScales[row], sizeof(uint16_t));
    const Matrix matrix = upload(stored);
    for (const int32_t live : {1, 3, 13}) {
      const Row sums = multiply<float>(matrix, live, 16, false)[0];
      for (int32_t row = 0; row < matrix.rows; ++row)
        EXPECT_EQ(std::isnan(sums[row]), row < std::ssize(kScales))
            << name_of(encoding) << ", row " << row << " of " << live << " tokens";
    }
  }
}

TEST_P(Packed, WritesEachFormOfOutput) {
  const Counts counts = {{0, 8}, {0, 256}, {1, 8}, {4, 8}, {16, 16}, {33, 64}, {141, 384}};
  for (const WeightEncoding encoding : {kQ8_0, kQ4K}) {
    Stored odd(encoding, 147, columns_for(encoding, 1));
    expect_like_bf16(upload(odd), odd.values, counts);
    expect_like_bf16(upload(odd), odd.values, counts, true);
    Stored even(encoding, 144, columns_for(encoding, 2));
    expect_like_bf16(upload(even, true), even.values, counts);
  }
}

TEST_P(Packed, KeepsItsBitsInLargeProducts) {
  const bool is_cpu = device().kind() == DeviceKind::kCpu;
  for (const WeightEncoding encoding : is_cpu ? std::vector{kQ6K} : packed_encodings()) {
    Stored deep(encoding, 48, columns_for(encoding, 17));
    expect_like_bf16<float>(upload(deep), deep.values, {{2, 8}, {16, 16}, {200, 256}});
    if (is_cpu) continue;
    // More pieces than a GPU has multiprocessors, and more tokens than a band.
    Stored wide(encoding, 17008, columns_for(encoding, 1));
    expect_like_bf16(upload(wide, true), wide.values, {{5, 8}, {30, 32}, {100, 128}, {300, 512}});
    Stored middling(encoding, 2064, columns_for(encoding, 2));
    expect_like_bf16<float>(upload(middling), middling.values,
                            {{60, 64}, {250, 256}, {2300, 2560}});
  }
}

TEST_P(Packed, KeepsItsBitsForFewTokensAndALargeMatrix) {
  if (device().kind() == DeviceKind::kCpu) GTEST_SKIP() << "only a GPU has a form for these";
  for (const WeightEncoding encoding : {kQ8_0, kQ4K, kQ6K, kIq1S, kIq3S, kFp8, kNvfp4}) {
    // An odd count of turns, and a last strip that is not whole.
    Stored deep(encoding, 9001, columns_for(encoding, 3));
    expect_like_bf16<float>(upload(deep), deep.values, {{0, 8}, {1, 8}, {7, 16}, {16, 16}}, true);
    // More strips than a GPU has warps.
    Stored tall(encoding, 36'000, columns_for(encoding, 2));
    expect_like_bf16(upload(tall, true), tall.values, {{8, 8}, {9, 16}});
  }
}

TEST_P(Packed, GatesAcrossTwoEncodings) {
  for (const auto& [gates, ups] : {std::pair{kQ4K, kQ6K}, {kBf16, kQ5_1}, {kIq4Xs, kBf16}}) {
    Stored gate(gates, 72, 512);
    Stored up(ups, 72, 512);
    Grid values = gate.values;
    values.insert(values.end(), up.values.begin(), up.values.end());
    const Matrix matrix{upload(gate).data, 144, 512, true, gates, {}, upload(up).data, ups};
    expect_like_bf16(matrix, values, {{1, 8}, {13, 16}, {100, 128}});
  }
}

TEST_P(Packed, PutsAFilesColumnsBackInOrder) {
  for (const WeightEncoding encoding : packed_encodings()) {
    Stored stored(encoding, 40, 768, kSpreadHeads);
    expect_like_bf16<float>(upload(stored), stored.values, {{1, 8}, {70, 96}});
  }
}

TEST_P(Packed, EmbedsTheRowsOfEachEncoding) {
  for (const WeightEncoding encoding : packed_encodings()) {
    Stored stored(encoding, 50, columns_for(encoding, 18));
    expect_rows(upload(stored), stored.values);
  }
}

TEST_P(Packed, MakesTheSameRandomWeightsOnEveryDevice) {
  for (const WeightEncoding encoding : packed_encodings()) {
    const Stored stored(encoding, 50, columns_for(encoding, 3), {}, false);
    const Matrix table = matrices_.allocate(device(), stored.shape);
    device().randomise_rows(table, 0, table.rows, kStream);
    expect_rows(table, stored.values);
  }
}

TEST(SeededBlocks, HaveTheSpreadOfTheirStream) {
  const double spread = (kStream.high - kStream.low) / std::sqrt(12.0);
  for (const WeightEncoding encoding : packed_encodings()) {
    double sum = 0;
    double squares = 0;
    for (const Stored stored(encoding, 64, 1024, {}, false); const Row& row : stored.values) {
      for (const double value : row) {
        sum += value;
        squares += value * value;
      }
    }
    EXPECT_NEAR(sum / 65536, 0, 0.1 * spread) << name_of(encoding);
    EXPECT_NEAR(std::sqrt(squares / 65536), spread, 0.15 * spread) << name_of(encoding);
  }
}

/// The weights of a strip's rows, as a GPU's lanes decode them into operands of mma.
template <WeightEncoding kEncoding>
Grid operands_of(const Matrix& matrix, int32_t strip) {
  const cuda::StripLayout layout(matrix);
  Grid rows(16, Row(layout.tiles * kPackedColumns, NAN));
  for (int32_t tile = 0; tile < layout.tiles; ++tile) {
    for (int32_t lane = 0; lane < 32; ++lane) {
      cuda::LaneTile<kEncoding> packed;
      packed.load(layout, layout.band(matrix, strip), tile, lane);
      packed.decode([&](int32_t step, int32_t part, uint32_t pair) {
        double* to =
            &rows[lane / 4 + part % 2 * 8][tile * 64 + step * 16 + part / 2 * 8 + lane % 4 * 2];
        to[0] = std::bit_cast<float>(pair << 16);
        to[1] = std::bit_cast<float>(pair & 0xFFFF0000);
      });
    }
  }
  return rows;
}

/// The same from the codes and scales of an integer product.
template <WeightEncoding kEncoding>
Grid integer_operands_of(const Matrix& matrix, int32_t strip) {
  const cuda::StripLayout layout(matrix);
  Grid rows(16, Row(layout.tiles * kPackedColumns, NAN));
  for (int32_t tile = 0; tile < layout.tiles; ++tile) {
    for (int32_t lane = 0; lane < 32; ++lane) {
      cuda::LaneTile<kEncoding> packed;
      packed.load(layout, layout.band(matrix, strip), tile, lane);
      packed.unpack([&](int32_t half, int32_t step, uint32_t quad) {
        const auto [times, plus] =
            packed.integer_scale(half, step * 16 / form_of(kEncoding).scales.group_columns());
        for (int32_t i = 0; i < 4; ++i) {
          rows[lane / 4 + half * 8][tile * 64 + step * 16 + i / 2 * 8 + lane % 4 * 2 + i % 2] =
              as_bf16(static_cast<float>(double{times} * (quad >> 8 * i & 0xFF) + plus));
        }
      });
    }
  }
  return rows;
}

void expect_operands(Stored stored, bool gated) {
  Matrix& matrix = stored.shape;
  matrix.gated = gated;
  const cuda::StripLayout layout(matrix);
  std::vector<uint32_t> words(layout.bytes(matrix) / sizeof(uint32_t), UINT32_MAX);
  matrix.data = words.data();
  for (int32_t row = 0; row < matrix.rows; ++row) {
    for (int32_t tile = 0; tile < layout.tiles; ++tile)
      cuda::write_strip_tile(matrix, row, tile, stored.row(row));
    // What pads the last tile must be zero, not just anything.
    stored.values[row].resize(layout.tiles * kPackedColumns);
  }
  with_form(matrix.encoding, [&]<WeightEncoding kEncoding>() {
    for (int32_t strip = 0; strip < matrix.rows / 16; ++strip) {
      Grid expected;
      for (int32_t i = 0; i < 16; ++i)
        expected.push_back(
            stored.values[gated ? i / 8 * matrix.rows / 2 + strip * 8 + i % 8 : strip * 16 + i]);
      EXPECT_EQ(operands_of<kEncoding>(matrix, strip), expected) << name_of(kEncoding);
      if (narrow_activations_of(kEncoding) != Activations::kInt8) continue;
      EXPECT_EQ(integer_operands_of<kEncoding>(matrix, strip), expected) << name_of(kEncoding);
    }
  });
}

TEST(PackedStrips, DecodeToTheLeftOperandsOfMma) {
  for (const WeightEncoding encoding : packed_encodings()) {
    expect_operands({encoding, 48, columns_for(encoding, 2)}, false);
    expect_operands({encoding, 48, columns_for(encoding, 1)}, true);
    expect_operands({encoding, 16, 768, kSpreadHeads}, false);
  }
}

TEST(PackedStrips, TakeLittleMoreThanAFile) {
  // In percent. These fill whole words with codes, signs and factors that a file packs closer.
  const std::map<WeightEncoding, int32_t> allowed = {
      {kIq1S, 12}, {kIq2Xxs, 10}, {kIq2Xs, 3}, {kIq2S, 3}, {kIq3Xxs, 7}};
  for (const WeightEncoding encoding : packed_encodings()) {
    const Matrix matrix{.rows = 100 * 16, .columns = 4096, .encoding = encoding};
    const int32_t percent = allowed.contains(encoding) ? allowed.at(encoding) : 2;
    EXPECT_LE(cuda::StripLayout(matrix).bytes(matrix),
              (100 + percent) * 16 * codec_of(encoding).row_bytes(4096))
        << name_of(encoding);
  }
}

}  // namespace
}  // namespace reprise
