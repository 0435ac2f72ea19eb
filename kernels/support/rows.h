#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>

#include "kernels/support/bf16.h"

namespace reprise {

/// Kernels move 16 bytes at a time.
inline constexpr size_t kVectorBytes = 16;

template <typename Int>
REPRISE_ANYWHERE constexpr Int divide_up(Int value, Int divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename Int>
REPRISE_ANYWHERE constexpr Int round_up(Int value, Int multiple) {
  return divide_up(value, multiple) * multiple;
}

/// Rows of `width` elements in device memory, `pitch` elements apart. Null where optional.
template <typename T>
struct Rows {
  T* data = nullptr;
  int64_t pitch = 0;
  int32_t width = 0;

  REPRISE_ANYWHERE T* operator[](int64_t row) const { return data + row * pitch; }
  REPRISE_ANYWHERE explicit operator bool() const { return data != nullptr; }
  template <std::same_as<const T> Constant>
  REPRISE_ANYWHERE operator Rows<Constant>() const {
    return {data, pitch, width};
  }

  Rows columns(int32_t first, int32_t count) const { return {data + first, pitch, count}; }
};

/// The fewest tokens that a graph is captured for, unless no step has so many.
inline constexpr int32_t kLeastBucket = 8;

/// A graph is captured for `capacity` rows; its kernels read `*live` and touch no row past it.
struct RowCount {
  int32_t capacity = 0;
  const int32_t* live = nullptr;
};

}  // namespace reprise
