#include "runtime/weights/stored_tensor.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "kernels/codecs/blocks.h"
#include "kernels/support/format.h"
#include "kernels/support/fp16.h"
#include "kernels/support/pinned_math.h"
#include "runtime/weights/quantised_matrix.h"

namespace reprise {
namespace {

template <typename Stored, typename Widen>
void widen_each(const StoredTensor& tensor, int64_t first, std::span<float> values, Widen widen) {
  const std::byte* from = tensor.bytes.data() + first * sizeof(Stored);
  for (size_t i = 0; i < values.size(); ++i) {
    Stored stored;
    std::memcpy(&stored, from + i * sizeof(Stored), sizeof(Stored));
    values[i] = widen(stored);
  }
}

}  // namespace

int64_t StoredTensor::element_count() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

std::span<const std::byte> StoredTensor::row_bytes(int64_t row) const {
  const size_t size = bytes.size() / shape[0];
  return bytes.subspan(recipe.row_order.stored(static_cast<int32_t>(row)) * size, size);
}

void read_floats(const StoredTensor& tensor, int64_t first, std::span<float> values) {
  if (tensor.packing != WeightEncoding::kBf16) {
    decode_blocks(tensor.packing, tensor.bytes.data() + codec_of(tensor.packing).row_bytes(first),
                  values);
  } else if (tensor.type == "BF16") {
    widen_each<Bf16>(tensor, first, values, [](Bf16 value) { return to_float(value); });
  } else if (tensor.type == "F16") {
    widen_each<Fp16>(tensor, first, values, [](Fp16 value) { return to_float(value); });
  } else {
    widen_each<float>(tensor, first, values, [](float value) { return value; });
  }
}

void read_row(const StoredTensor& tensor, int64_t row, std::span<float> values) {
  const int64_t stored_row = tensor.recipe.row_order.stored(static_cast<int32_t>(row));
  if (tensor.quantised) {
    tensor.quantised->read_values(stored_row, values);
  } else {
    read_floats(tensor, stored_row * std::ssize(values), values);
  }
  if (const Interleave& order = tensor.recipe.column_order; !order.is_plain()) {
    const std::vector<float> stored(values.begin(), values.end());
    for (int32_t first = 0; first < std::ssize(values); first += order.run)
      std::copy_n(&stored[order.stored(first)], order.run, &values[first]);
  }
  // Taking the 1 off is exact, so the kernel that adds it again gets the stored value.
  if (tensor.recipe.stored_as == StoredAs::kPlusOne) {
    for (float& value : values) value -= 1;
  } else if (tensor.recipe.stored_as == StoredAs::kNegatedExponential) {
    for (float& value : values) value = static_cast<float>(pinned::log(-double{value}));
  }
}

void copy_blocks(const StoredTensor& tensor, int64_t row, std::byte* blocks) {
  if (tensor.quantised) {
    tensor.quantised->write_blocks(tensor.recipe.row_order.stored(static_cast<int32_t>(row)),
                                   blocks);
  } else {
    std::ranges::copy(tensor.row_bytes(row), blocks);
  }
}

uint64_t fingerprint(const StoredTensor& tensor) {
  return tensor.quantised ? tensor.quantised->fingerprint() : hash_bytes(tensor.bytes);
}

void require_weight(const StoredTensor& tensor, std::span<const int64_t> shape,
                    std::string_view what) {
  if (tensor.packing == WeightEncoding::kBf16 && tensor.type != "BF16" && tensor.type != "F16" &&
      tensor.type != "F32") {
    fail("{} has the type {}; it must be BF16, F16 or F32", what, printable(tensor.type));
  }
  if (!std::ranges::equal(tensor.shape, shape)) {
    fail("{} has the shape {}; the model needs {}", what, shape_text(tensor.shape),
         shape_text(shape));
  }
}

std::string shape_text(std::span<const int64_t> shape) {
  std::string list;
  for (const int64_t extent : shape) list += text("{}{}", list.empty() ? "" : ", ", extent);
  return text("[{}]", list);
}

std::string in_words(std::span<const std::string> names) {
  std::string list;
  for (size_t i = 0; i < names.size(); ++i)
    list.append(i == 0 ? "" : i + 1 < names.size() ? ", " : " and ").append(names[i]);
  return list;
}

}  // namespace reprise
