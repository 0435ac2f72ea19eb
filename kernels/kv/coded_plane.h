#pragma once

// A coded page is strips that each hold a few bytes of all of its rows: first those of 16 bytes of
// codes, for each head its keys' and then its values', and then those of one scale in that order.
// So threads that take a row each read side by side, and a splice copies bytes whatever they mean.

#include "kernels/attention/attention_shape.h"
#include "kernels/kv/codecs.h"

namespace reprise::kv {

/// Of one head.
REPRISE_ANYWHERE inline int32_t code_strips(KvEncoding encoding, int32_t head_size) {
  return with_codec(encoding, [&](auto codec) { return head_size * codec.kBits / 128; });
}
REPRISE_ANYWHERE inline int32_t scale_strips(KvEncoding encoding, int32_t head_size) {
  return with_codec(encoding, [&](auto codec) {
    if constexpr (decltype(codec)::kGroup == 0) {
      return 0;
    } else {
      return head_size / codec.kGroup;
    }
  });
}

/// Of the keys and values of `heads` heads.
REPRISE_ANYWHERE inline int32_t code_strips(const AttentionShape& shape, int32_t heads) {
  return heads * (code_strips(shape.kv.keys, shape.head_size) +
                  code_strips(shape.kv.values, shape.head_size));
}
REPRISE_ANYWHERE inline int32_t scale_strips(const AttentionShape& shape, int32_t heads) {
  return heads * (scale_strips(shape.kv.keys, shape.head_size) +
                  scale_strips(shape.kv.values, shape.head_size));
}

inline constexpr int32_t kCodeStripBytes = kPageRows * kVectorBytes;
inline constexpr int32_t kScaleStripBytes = kPageRows * sizeof(Fp16);

/// Where a page has a head's keys or values, in bytes.
REPRISE_ANYWHERE inline int32_t codes_offset(const AttentionShape& shape, int32_t head,
                                             bool values) {
  return kCodeStripBytes *
         (code_strips(shape, head) + (values ? code_strips(shape.kv.keys, shape.head_size) : 0));
}
REPRISE_ANYWHERE inline int32_t scales_offset(const AttentionShape& shape, int32_t head,
                                              bool values) {
  return kCodeStripBytes * code_strips(shape, shape.kv_heads) +
         kScaleStripBytes * (scale_strips(shape, head) +
                             (values ? scale_strips(shape.kv.keys, shape.head_size) : 0));
}

/// One head's keys or values in one page.
struct CodedPlane {
  REPRISE_ANYWHERE CodedPlane(std::byte* page, const AttentionShape& shape, int32_t head,
                              bool values)
      : encoding(shape.kv.of(values)),
        codes(page + codes_offset(shape, head, values)),
        scales(page + scales_offset(shape, head, values)) {}
  REPRISE_ANYWHERE CodedPlane(KvEncoding its_encoding, std::byte* its_codes, std::byte* its_scales)
      : encoding(its_encoding), codes(its_codes), scales(its_scales) {}

  /// Of an octet among the codes, in bytes. `column` is a multiple of 8.
  template <typename Codec>
  REPRISE_ANYWHERE static uint32_t offset(int32_t row, int32_t column) {
    const uint32_t byte = column / kOctet * Codec::kBits;
    return byte / kVectorBytes * kCodeStripBytes + row * kVectorBytes + byte % kVectorBytes;
  }
  template <typename Codec>
  REPRISE_ANYWHERE Octet<Codec>& octet(int32_t row, int32_t column) const {
    return *reinterpret_cast<Octet<Codec>*>(codes + offset<Codec>(row, column));
  }
  template <typename Codec>
  REPRISE_ANYWHERE Fp16& scale(int32_t row, int32_t column) const {
    return reinterpret_cast<Fp16*>(scales)[column / Codec::kGroup * kPageRows + row];
  }

  /// The part that starts at a corner.
  template <typename Codec>
  REPRISE_ANYWHERE CodedPlane from(int32_t row, int32_t column) const {
    CodedPlane part(encoding, codes + offset<Codec>(row, column), scales);
    if constexpr (Codec::kGroup != 0)
      part.scales = reinterpret_cast<std::byte*>(&scale<Codec>(row, column));
    return part;
  }

  KvEncoding encoding;
  std::byte* codes;
  std::byte* scales;
};

}  // namespace reprise::kv
