// The encodings of keys and values, against their definitions.

#include <cmath>

#include <gtest/gtest.h>

#include "kernels/kv/coding_cpu.h"
#include "tests/support/refusal.h"

namespace reprise {
namespace {

std::vector<float> stored_and_read(KvEncoding encoding, std::vector<float> head) {
  const AttentionShape shape{
      2, 2, static_cast<int32_t>(head.size()), {KvEncoding::kInt8, encoding}};
  std::vector<uint64_t> page(shape.page_bytes() / sizeof(uint64_t));
  const kv::CodedPlane plane(reinterpret_cast<std::byte*>(page.data()), shape, 1, true);
  cpu::encode_row(head, plane, 0);
  cpu::decode_rows(plane, 0, 1, shape.head_size, head.data());
  return head;
}

TEST(KvCodec, CellsHaveTheirSizes) {
  std::vector<size_t> sizes;
  sizes.reserve(kKvFormats.size());
  for (const auto& [name, format] : kKvFormats)
    sizes.push_back(AttentionShape{8, 2, 256, kv_format_named(name)}.page_bytes() / kPageRows);
  EXPECT_EQ(sizes, (std::vector<size_t>{2048, 2048, 1552, 1056, 1056, 816, 576}));
  EXPECT_REFUSED(kv_format_named("fp8"), "bf16, fp16, k16v8, int8, int8-rot, k8v4, q4_0");
}

TEST(KvCodec, HalvesRoundToTheNearestEven) {
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const float value = to_float(Fp16{bits});
    const float middle = (value + to_float(Fp16{static_cast<uint16_t>(bits + 1)})) / 2;
    ASSERT_EQ(to_fp16(-value).bits, bits | 0x8000);
    ASSERT_EQ(to_fp16(middle).bits, bits + bits % 2);
    ASSERT_EQ(to_fp16(std::nextafter(middle, 0.0F)).bits, bits);
    ASSERT_EQ(to_fp16(std::nextafter(middle, 1e9F)).bits, bits + 1);
  }
  EXPECT_EQ(to_fp16(65520).bits, 0x7C00);
}

TEST(KvCodec, Int8ScalesEachGroupOf64ByItsPeak) {
  std::vector<float> head(128, 1.4F);
  head[3] = -127;
  head[64] = 63.5F;
  std::vector<float> expected(64, 1);
  expected.resize(128, 1.5F);
  expected[3] = -127;
  expected[64] = 63.5F;
  EXPECT_EQ(stored_and_read(KvEncoding::kInt8, head), expected);
}

TEST(KvCodec, Q4PutsTheSignedPeakOfEachRotatedGroupAtMinusEight) {
  std::vector<float> rotated(64, 1.25F);
  rotated[5] = 8;
  rotated[6] = -7.75F;
  rotated[40] = -16;
  std::vector<float> expected(32, 1);
  expected.resize(64, 2);
  expected[5] = 8;
  expected[6] = -7;
  expected[40] = -16;
  cpu::rotate(rotated);
  EXPECT_EQ(stored_and_read(KvEncoding::kRotatedQ4, rotated), expected);
}

TEST(KvCodec, NanIsNotHidden) {
  for (size_t encoding = 0; encoding < kKvEncodingNames.size(); ++encoding) {
    std::vector<float> head(64, 1);
    head[9] = NAN;
    EXPECT_TRUE(std::isnan(stored_and_read(static_cast<KvEncoding>(encoding), head)[9]))
        << encoding;
  }
}

}  // namespace
}  // namespace reprise
