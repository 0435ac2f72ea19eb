#pragma once

// They are inline to take their task's width.

#include <algorithm>
#include <cstring>
#include <numeric>
#include <span>

#include "kernels/kv/coded_plane.h"

namespace reprise::cpu {

/// The orthonormal Walsh-Hadamard transform, which is its own inverse.
inline void rotate(std::span<float> head) {
  for (float& value : head) value = kv::bounded(value, kv::kLargestToRotate);
  for (size_t distance = 1; distance < head.size(); distance *= 2) {
    for (size_t first = 0; first < head.size(); first += 2 * distance) {
      for (size_t i = first; i < first + distance; ++i) {
        const float sum = head[i] + head[i + distance];
        head[i + distance] = head[i] - head[i + distance];
        head[i] = sum;
      }
    }
  }
  const float scale = 1 / std::sqrt(static_cast<float>(head.size()));
  for (float& value : head) value *= scale;
}

/// It changes `head`.
inline void encode_row(std::span<float> head, const kv::CodedPlane& plane, int32_t row) {
  if (is_rotated(plane.encoding)) rotate(head);
  kv::with_codec(plane.encoding, [&]<typename Codec>(Codec) {
    for (float& value : head) value = kv::bounded(value, Codec::kLargest);
    float scale = 0;
    for (int32_t column = 0; column < std::ssize(head); column += kv::kOctet) {
      if constexpr (Codec::kGroup != 0) {
        if (column % Codec::kGroup == 0) {
          const float peak =
              std::accumulate(&head[column], &head[column] + Codec::kGroup, 0.0F, kv::peak_of);
          scale = to_float(plane.scale<Codec>(row, column) = Codec::scale_of(peak));
        }
      }
      plane.octet<Codec>(row, column) = kv::Octet<Codec>::of(&head[column], scale);
    }
  });
}

/// Gives `size` floats for each row. A rotation stays.
inline void decode_rows(const kv::CodedPlane& page, int32_t first_row, int32_t rows, int32_t size,
                        float* to) {
  kv::with_codec(page.encoding, [&]<typename Codec>(Codec) {
    const kv::CodedPlane plane = page.from<Codec>(first_row, 0);
    constexpr int32_t kStrip = 128 / Codec::kBits;
    std::array<float, kPageRows> scales{};
    for (int32_t first = 0; first < size; first += kStrip) {
      if constexpr (Codec::kGroup != 0) {
        const Fp16* stored = &plane.scale<Codec>(0, first);
        for (int32_t row = 0; row < rows && first % Codec::kGroup == 0; ++row)
          scales[row] = to_float(stored[row]);
      }
      for (int32_t row = 0; row < rows; ++row) {
        const float scale = scales[row];
        const kv::Octet<Codec>* octets = &plane.octet<Codec>(row, first);
        float* values = to + row * size + first;
        if constexpr (Codec::kBits >= 8) {
          // Whole bytes stand in order, and a loop over those becomes a few vector instructions.
          std::array<std::conditional_t<Codec::kBits == 8, uint8_t, uint16_t>, kStrip> codes;
          std::memcpy(codes.data(), octets, sizeof(codes));
#pragma GCC unroll 1
          for (int32_t i = 0; i < kStrip; ++i) values[i] = Codec::value_of(codes[i], scale);
        } else {
          for (int32_t i = 0; i < kStrip; ++i)
            values[i] = octets[i / kv::kOctet].value(i % kv::kOctet, scale);
        }
      }
    }
  });
}

}  // namespace reprise::cpu
