#include "kernels/support/contract.h"

#include <cmath>
#include <utility>

#include "kernels/support/format.h"

namespace reprise {
namespace {

uintptr_t number_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

bool overlap(RowsLayout first, RowsLayout second, int64_t rows) {
  if (first.data == nullptr || second.data == nullptr || rows == 0) return false;
  if (number_of(second.data) < number_of(first.data)) std::swap(first, second);
  const auto distance = static_cast<int64_t>(number_of(second.data) - number_of(first.data));
  const int64_t pitch = first.pitch * first.element_bytes;
  const int64_t width = int64_t{first.width} * first.element_bytes;
  if (distance >= (rows - 1) * pitch + width) return false;
  if (pitch != second.pitch * second.element_bytes) return true;
  const int64_t column = distance % pitch;
  return column < width || column + int64_t{second.width} * second.element_bytes > pitch;
}

}  // namespace

Contract::Contract(std::string_view operation, RowCount count)
    : operation_(operation), capacity_(count.capacity) {
  within("the row capacity", count.capacity, 0, INT32_MAX);
  address("the live row count", count.live, alignof(int32_t));
}

void Contract::refuse(std::string_view reason) const { fail("{}: {}", operation_, reason); }

void Contract::equal(std::string_view field, int64_t value, int64_t wanted) const {
  if (value == wanted) return;
  refuse(text("{} is {}; it must be {}", field, grouped(value), grouped(wanted)));
}

void Contract::within(std::string_view field, int64_t value, int64_t low, int64_t high) const {
  if (value >= low && value <= high) return;
  refuse(text("{} is {}; it must be from {} to {}", field, grouped(value), grouped(low),
              grouped(high)));
}

void Contract::multiple(std::string_view field, int64_t value, int64_t unit) const {
  if (value > 0 && value % unit == 0) return;
  refuse(text("{} is {}; it must be a positive multiple of {}", field, grouped(value), unit));
}

void Contract::finite(std::string_view field, float value) const {
  if (!std::isfinite(value)) refuse(text("{} is {}; it must be finite", field, value));
}

void Contract::not_negative(std::string_view field, float value) const {
  finite(field, value);
  if (value < 0) refuse(text("{} is {}; it must be 0 or more", field, value));
}

void Contract::address(std::string_view field, const void* pointer, size_t alignment) const {
  if (pointer == nullptr) refuse(text("{} is null", field));
  if (const size_t past = number_of(pointer) % alignment; past != 0) {
    refuse(text("misaligned {}: it starts {} bytes past a multiple of {}", field, past, alignment));
  }
}

void Contract::state(std::string_view field, const void* base) const {
  if (const size_t past = number_of(base) % kVectorBytes; past != 0) {
    refuse(text("misaligned state: {} starts {} bytes past a multiple of {}", field, past,
                kVectorBytes));
  }
  address(field, base);
}

void Contract::rows(std::string_view field, RowsLayout layout, int64_t width) const {
  address(field, layout.data);
  unaligned_rows(field, layout, width);
  if (const int64_t bytes = layout.pitch * layout.element_bytes; bytes % kVectorBytes != 0) {
    refuse(text("misaligned {}: its pitch is {} bytes; it must be a multiple of {}", field,
                grouped(bytes), kVectorBytes));
  }
}

void Contract::unaligned_rows(std::string_view field, RowsLayout layout, int64_t width) const {
  address(field, layout.data, layout.element_bytes);
  if (layout.width != width) {
    refuse(text("{}.width is {}; it must be {}", field, grouped(layout.width), grouped(width)));
  }
  if (layout.pitch < width) {
    refuse(text("{}.pitch is {}; it must be at least the width, {}", field, grouped(layout.pitch),
                grouped(width)));
  }
}

void Contract::apart(std::string_view output_field, RowsLayout output, std::string_view input_field,
                     RowsLayout input) const {
  if (overlap(output, input, capacity_)) refuse(text("{} overlaps {}", output_field, input_field));
}

}  // namespace reprise
