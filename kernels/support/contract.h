#pragma once

#include <string_view>

#include "kernels/support/rows.h"

namespace reprise {

/// Rows of any element type, as a contract sees them.
struct RowsLayout {
  template <typename T>
  RowsLayout(Rows<T> rows)
      : data(rows.data), pitch(rows.pitch), width(rows.width), element_bytes(sizeof(T)) {}

  const void* data;
  int64_t pitch;
  int32_t width;
  int32_t element_bytes;
};

/// Checks one operation's arguments. A refusal names the operation, field, value and limit.
class Contract {
 public:
  /// `count` is the number of rows that the operation may touch.
  Contract(std::string_view operation, RowCount count);
  /// For an operation that has no rows.
  explicit Contract(std::string_view operation) : operation_(operation) {}

  [[noreturn]] void refuse(std::string_view reason) const;

  void equal(std::string_view field, int64_t value, int64_t wanted) const;
  void within(std::string_view field, int64_t value, int64_t low, int64_t high) const;
  /// Zero is refused too.
  void multiple(std::string_view field, int64_t value, int64_t unit) const;
  void finite(std::string_view field, float value) const;
  void not_negative(std::string_view field, float value) const;

  /// Not null, and aligned.
  void address(std::string_view field, const void* pointer, size_t alignment = kVectorBytes) const;
  /// The base of a kind of block in sequence memory.
  void state(std::string_view field, const void* base) const;

  /// Rows of that width, each starting at a multiple of 16 bytes.
  void rows(std::string_view field, RowsLayout layout, int64_t width) const;
  void unaligned_rows(std::string_view field, RowsLayout layout, int64_t width) const;
  /// Refuses rows that share a byte. They may be different columns of the same rows, or null.
  void apart(std::string_view output_field, RowsLayout output, std::string_view input_field,
             RowsLayout input) const;

 private:
  std::string_view operation_;
  int32_t capacity_ = 1;
};

}  // namespace reprise
