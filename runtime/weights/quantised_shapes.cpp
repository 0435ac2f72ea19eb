// Whether the types and shapes of a quantised matrix's tensors fit each other.

#include <algorithm>

#include "kernels/support/ascii.h"
#include "kernels/support/format.h"
#include "kernels/support/rows.h"
#include "runtime/weights/quantised_matrix.h"
#include "runtime/weights/row_ranges.h"

namespace reprise {
namespace {

using Shape = std::vector<int64_t>;

StoredTensor find_part(const StoredTensors& files, const std::string& name,
                       const std::vector<std::string>& types) {
  if (name.empty()) return {};
  const std::optional<StoredTensor> found = find_source(files, name);
  if (!found) fail("tensor {} is missing", printable(name));
  if (std::ranges::count(types, found->type) == 0) {
    fail("tensor {} has the type {}; the types that fit are {}", printable(name),
         printable(found->type), in_words(types));
  }
  return *found;
}

// Writers differ in where they put dimensions of 1.
void expect_shape(const StoredTensor& tensor, std::string_view name, const Shape& wanted,
                  std::string_view whose) {
  const auto squeezed = [](Shape shape) {
    std::erase(shape, 1);
    return shape;
  };
  if (name.empty() || squeezed(tensor.shape) == squeezed(wanted)) return;
  fail("tensor {} has the shape {}; {} needs {}", printable(name), shape_text(tensor.shape), whose,
       shape_text(wanted));
}

int64_t words_for(int64_t codes, int32_t bits) { return divide_up<int64_t>(codes * bits, 32); }

Shape codes_shape(const Quantisation& how, int64_t rows, int64_t columns) {
  switch (how.layout) {
    case CodeLayout::kPackedRows:
      return {rows, words_for(columns, how.bits)};
    case CodeLayout::kGptq:
      return {words_for(columns, how.bits), rows};
    case CodeLayout::kAwq:
      return {columns, words_for(rows, how.bits)};
    case CodeLayout::kE2m1:
      return {rows, divide_up<int64_t>(columns, 2)};
    default:
      return {rows, columns};
  }
}

/// A program's recipe may have been damaged, so nothing is taken for granted.
bool is_coherent(const Quantisation& how, int64_t columns) {
  const bool is_blocks = how.layout == CodeLayout::kNvfp4Blocks;
  const bool is_in_bytes = how.layout == CodeLayout::kE4m3 || how.layout == CodeLayout::kInt8;
  const bool may_have_8_bits =
      how.layout != CodeLayout::kAwq && how.layout != CodeLayout::kE2m1 && !is_blocks;
  const bool has_fitting_bits = how.bits == 8 ? may_have_8_bits : how.bits == 4 && !is_in_bytes;
  return has_fitting_bits && how.group_rows > 0 && how.group_columns > 0 &&
         how.scales.empty() == is_blocks && (how.has_integer_codes() || how.zeros.empty()) &&
         (how.zero_point == ZeroPoint::kMiddle || !how.zeros.empty()) &&
         (!how.shuffled || !how.group_indices.empty()) &&
         (how.tensor_scale.empty() || how.layout == CodeLayout::kE2m1 || is_blocks) &&
         (!is_blocks || (how.group_rows == 1 && how.group_columns == 16 && columns % 64 == 0));
}

std::string matrix_in_groups(const Quantisation& how, int64_t rows, int64_t columns) {
  const std::string matrix = text("a matrix of {} x {}", rows, columns);
  if (how.group_columns >= columns && how.group_rows >= rows) return matrix + " with one scale";
  if (how.group_rows > 1)
    return text("{} in blocks of {} x {}", matrix, how.group_rows, how.group_columns);
  return text("{} in groups of {}", matrix, how.group_columns);
}

}  // namespace

bool holds_codes(CodeLayout layout, std::string_view type) {
  constexpr std::string_view kTypes[] = {"F8_E4M3", "I8", "I32", "I32", "I32", "U8", "NVFP4"};
  return type == kTypes[static_cast<size_t>(layout)];
}

QuantisedMatrix::QuantisedMatrix(const StoredTensor& codes, const Recipe& recipe, int64_t rows,
                                 int64_t columns, const StoredTensors& files)
    : name_(recipe.source),
      how_(recipe.quantisation.value_or(Quantisation())),
      rows_(rows),
      columns_(columns),
      codes_(codes) {
  if (!is_coherent(how_, columns))
    fail("the quantisation of tensor {} is not a known one", printable(name_));
  check_shapes(files);
  encoding_ = choose_encoding();
}

int64_t QuantisedMatrix::groups_in_row() const {
  return divide_up<int64_t>(columns_, how_.group_columns);
}
int64_t QuantisedMatrix::rows_of_groups() const {
  return divide_up<int64_t>(rows_, how_.group_rows);
}

void QuantisedMatrix::check_shapes(const StoredTensors& files) {
  if (!holds_codes(how_.layout, codes_.type))
    fail("tensor {} has the type {}, which holds no such codes", printable(name_),
         printable(codes_.type));
  expect_shape(codes_, name_, codes_shape(how_, rows_, columns_),
               text("a matrix of {} x {} in {} bits", rows_, columns_, how_.bits));

  const std::vector<std::string> floats = {"F32", "F16", "BF16"};
  std::vector<std::string> scale_types = floats;
  if (!how_.has_integer_codes())
    scale_types.insert(scale_types.end(), {"F8_E4M3", "F8_E8M0", "U8"});
  scales_ = find_part(files, how_.scales, scale_types);
  const auto type = std::ranges::find(scale_types, scales_.type) - scale_types.begin();
  scale_type_ = how_.scales.empty() ? ScaleType::kE4m3
                                    : std::min(static_cast<ScaleType>(type), ScaleType::kE8m0);
  const std::string grouped_matrix = matrix_in_groups(how_, rows_, columns_);
  expect_shape(scales_, how_.scales,
               how_.is_transposed() ? Shape{groups_in_row(), rows_of_groups()}
                                    : Shape{rows_of_groups(), groups_in_row()},
               grouped_matrix);

  zeros_ = find_part(files, how_.zeros,
                     how_.is_transposed() ? std::vector<std::string>{"I32"}
                                          : std::vector<std::string>{"I32", "I8"});
  const int64_t packed_rows =
      zeros_.type == "I8" ? rows_of_groups() : words_for(rows_of_groups(), how_.bits);
  expect_shape(zeros_, how_.zeros,
               how_.is_transposed() ? Shape{groups_in_row(), packed_rows}
                                    : Shape{packed_rows, groups_in_row()},
               grouped_matrix);

  group_indices_ = find_part(files, how_.group_indices, {"I32"});
  expect_shape(group_indices_, how_.group_indices, {columns_}, grouped_matrix);
  tensor_scale_ = find_part(files, how_.tensor_scale, floats);
  expect_shape(tensor_scale_, how_.tensor_scale, {1}, "a scale of the whole matrix");
}

StoredTensor quantised_tensor(const StoredTensor& codes, Recipe recipe,
                              std::span<const int64_t> shape, const StoredTensors& files) {
  if (shape.size() != 2)
    fail("tensor {} is quantised, which only a matrix can be", printable(recipe.source));
  auto matrix = std::make_shared<const QuantisedMatrix>(codes, recipe, shape[0], shape[1], files);
  const WeightEncoding packing = matrix->encoding();
  return {packing == WeightEncoding::kBf16 ? "F32" : upper_case(name_of(packing)),
          {shape.begin(), shape.end()},
          codes.bytes,
          packing,
          std::move(recipe),
          std::move(matrix)};
}

}  // namespace reprise
