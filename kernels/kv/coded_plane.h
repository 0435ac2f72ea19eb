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

/// One head's keys or values in one page.
struct CodedPlane {
  REPRISE_ANYWHERE CodedPlane(std::byte* page, const AttentionShape& shape, int32_t head,
                              bool values)
      : encoding(shape.kv.of(values)),
        codes(page +
              kCodeStripBytes * (code_strips(shape, head) +
                                 (values ? code_strips(shape.kv.keys, shape.head_size) : 0))),
        scales(page + kCodeStripBytes * code_strips(shape, shape.kv_heads) +
               kScaleStripBytes * (scale_strips(shape, head) +
                                   (values ? scale_strips(shape.kv.keys, shape.head_size) : 0))) {}

  /// `column` is a multiple of 8.
  template <typename Codec>
  REPRISE_ANYWHERE Octet<Codec>& octet(int32_t row, int32_t column) const {
    const uint32_t byte = column / kOctet * Codec::kBits;
    return *reinterpret_cast<Octet<Codec>*>(codes + byte / kVectorBytes * kCodeStripBytes +
                                            row * kVectorBytes + byte % kVectorBytes);
  }
  template <typename Codec>
  REPRISE_ANYWHERE Fp16& scale(int32_t row, int32_t column) const {
    return reinterpret_cast<Fp16*>(scales)[column / Codec::kGroup * kPageRows + row];
  }

  KvEncoding encoding;
  std::byte* codes;
  std::byte* scales;
};

}  // namespace reprise::kv
