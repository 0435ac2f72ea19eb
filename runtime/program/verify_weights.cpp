#include <algorithm>
#include <unordered_set>

#include "kernels/codecs/packed_form.h"
#include "runtime/program/limits.h"
#include "runtime/program/verify.h"
#include "runtime/program/weight_encodings.h"

namespace reprise {
namespace {

namespace limits = program_limits;

constexpr uint64_t kMaxGroups = 4096;
constexpr uint64_t kMatrixUnit = kVectorBytes / sizeof(Bf16);
/// Devices move packed columns without decoding them, in runs of this many. See Matrix.
constexpr uint64_t kPackedRunUnit = 2 * kPackedColumns;

uint64_t row_elements(const rpx::Tensor& tensor) {
  uint64_t elements = 1;
  for (uint32_t i = 1; i < tensor.shape()->size(); ++i) {
    elements *= tensor.shape()->Get(i);
    expect_between("the length of a row", elements, 1, limits::kExtent);
  }
  return elements;
}

/// The order must permute `count` rows or columns among themselves, in whole runs of `unit`s.
void verify_order(const rpx::Interleave& order, uint64_t count, uint64_t unit) {
  expect_between("run", order.run(), 1, count);
  expect_multiple("run", order.run(), unit);
  expect_between("groups", order.groups(), 1, count / order.run());
  expect_between("members", order.members(), 1, count / order.run() / order.groups());
  expect_between("first", order.first(), 0, count - 1);
  expect_multiple("first", order.first(), order.run());
  expect_multiple("the number from `first` on", count - order.first(),
                  uint64_t{order.run()} * order.groups() * order.members());
}

// Whether the files fit it is checked when they are opened.
void verify_quantisation(const rpx::Tensor& tensor, const rpx::Quantisation& quantisation) {
  expect_equal("the number of dimensions", tensor.shape()->size(), 2);
  if (quantisation.layout() > rpx::CodeLayout::MAX)
    fail("the layout {} is unknown", static_cast<int>(quantisation.layout()));
  if (quantisation.zero_point() > rpx::ZeroPoint::MAX)
    fail("the zero point {} is unknown", static_cast<int>(quantisation.zero_point()));
  expect_between("bits", quantisation.bits(), 4, 8);
  expect_between("group_rows", quantisation.group_rows(), 1, limits::kTableRows);
  expect_between("group_columns", quantisation.group_columns(), 1, limits::kExtent);
}

void verify_recipe(const rpx::Tensor& tensor, const rpx::Recipe& recipe) {
  expect_name("the source", recipe.source()->string_view());
  if (recipe.stored_as() > rpx::StoredAs::MAX)
    fail("stored_as {} is unknown", static_cast<int>(recipe.stored_as()));
  if (const rpx::Quantisation* quantisation = recipe.quantisation())
    within("the quantisation", [&] { verify_quantisation(tensor, *quantisation); });
  if (const rpx::Interleave* order = recipe.row_order())
    within("the row order", [&] { verify_order(*order, tensor.shape()->Get(0), 1); });
  if (const rpx::Interleave* order = recipe.column_order()) {
    const bool is_packed = weight_encoding_of(tensor.type()) != WeightEncoding::kBf16;
    within("the column order",
           [&] { verify_order(*order, row_elements(tensor), is_packed ? kPackedRunUnit : 1); });
  }
}

void verify_tensor(const rpx::Tensor& tensor) {
  expect_name("the name", tensor.name()->string_view());
  expect_aligned("the shape", *tensor.shape());
  expect_between("the number of dimensions", tensor.shape()->size(), 1, limits::kDimensions);
  for (uint32_t i = 0; i < tensor.shape()->size(); ++i) {
    expect_between("a dimension", tensor.shape()->Get(i), 1,
                   i == 0 ? limits::kTableRows : limits::kExtent);
  }
  row_elements(tensor);
  if (*rpx::EnumNameStoredType(tensor.type()) == '\0') {
    fail("the stored type {} is unknown", static_cast<int>(tensor.type()));
  }
  expect_finite("the range of random values", tensor.random_high() - tensor.random_low());
  if (const rpx::Recipe* recipe = tensor.recipe())
    within("the recipe", [&] { verify_recipe(tensor, *recipe); });
}

/// Returns the number of rows that the part gives.
uint64_t verify_part(const rpx::Program& program, const rpx::WeightPart& part, uint32_t columns) {
  expect_index("tensor", part.tensor(), program.tensors()->size());
  const rpx::Tensor& tensor = *program.tensors()->Get(part.tensor());
  const std::string_view name = tensor.name()->string_view();
  if (row_elements(tensor) != columns) {
    fail("the rows of {} have {} elements; the weight has {} columns", name, row_elements(tensor),
         columns);
  }
  expect_between("runs", part.runs(), 1, limits::kExtent);
  expect_between("run_rows", part.run_rows(), 1, limits::kTableRows);
  const uint64_t end =
      part.first_row() + uint64_t{part.runs() - 1} * part.run_stride() + part.run_rows();
  const uint64_t rows = tensor.shape()->Get(0);
  if (end > rows) fail("a part ends at row {} of {}, which has {} rows", end, name, rows);
  return uint64_t{part.runs()} * part.run_rows();
}

void verify_matrix_encoding(rpx::Encoding encoding, uint32_t columns) {
  const WeightEncoding known = weight_encoding_of(encoding);
  expect_encoding("the encoding", encoding, listed_as<rpx::Encoding>(known));
  expect_multiple("columns", columns, codec_of(known).block_columns);
}

void verify_table(const rpx::Program& program, const rpx::Weight& table) {
  for (const rpx::WeightPart* part : *table.parts()) {
    expect_equal("the number of runs in a part of a table", part->runs(), 1);
    expect_equal("the number of dimensions of a table",
                 program.tensors()->Get(part->tensor())->shape()->size(), 2);
  }
}

void verify_weight(const rpx::Program& program, const rpx::Weight& weight) {
  if (weight.kind() > rpx::WeightKind::MAX) {
    fail("the kind {} is unknown", static_cast<int>(weight.kind()));
  }
  const bool is_vector = weight.kind() == rpx::WeightKind::Vector;
  const bool is_table = weight.kind() == rpx::WeightKind::Table;
  if (is_vector) expect_encoding("the encoding", weight.encoding(), rpx::Encoding::Fp32);
  if (!is_vector) verify_matrix_encoding(weight.encoding(), weight.columns());
  if (weight.up_encoding().has_value()) {
    if (weight.kind() != rpx::WeightKind::GatedMatrix)
      fail("it has two encodings, but is not gated");
    verify_matrix_encoding(*weight.up_encoding(), weight.columns());
  }
  expect_between("rows", weight.rows(), 1, is_table ? limits::kTableRows : limits::kExtent);
  expect_between("columns", weight.columns(), 1, limits::kExtent);
  if (!is_vector && !is_table) expect_multiple("columns", weight.columns(), kMatrixUnit);
  if (weight.kind() == rpx::WeightKind::GatedMatrix) {
    expect_multiple("rows", weight.rows(), 2 * kMatrixUnit);
  }
  expect_between("groups", weight.groups(), 1, is_vector || is_table ? 1 : kMaxGroups);
  if (weight.placement() > rpx::Placement::MAX)
    fail("the placement {} is unknown", static_cast<int>(weight.placement()));
  expect_between("the number of parts", weight.parts()->size(), 1,
                 is_table ? limits::kTableParts : limits::kParts * weight.groups());
  uint64_t rows = 0;
  for (const rpx::WeightPart* part : *weight.parts()) {
    // The bound keeps the sum from wrapping round.
    rows += std::min(verify_part(program, *part, weight.columns()), limits::kWeightElements);
  }
  expect_equal("the number of rows in its parts", rows, uint64_t{weight.groups()} * weight.rows());
  if (is_table) verify_table(program, weight);
}

}  // namespace

void verify_weights(const rpx::Program& program) {
  expect_between("the number of tensors", program.tensors()->size(), 1, limits::kTensors);
  std::unordered_set<std::string_view> names;
  for (uint32_t i = 0; i < program.tensors()->size(); ++i) {
    const rpx::Tensor& tensor = *program.tensors()->Get(i);
    within(text("tensor {}", i), [&] { verify_tensor(tensor); });
    if (!names.insert(tensor.name()->string_view()).second) {
      fail("the tensor {} is listed twice", tensor.name()->string_view());
    }
  }

  expect_between("the number of weights", program.weights()->size(), 1, limits::kWeights);
  uint64_t elements = 0;
  for (uint32_t i = 0; i < program.weights()->size(); ++i) {
    const rpx::Weight& weight = *program.weights()->Get(i);
    within(text("weight {}", i), [&] { verify_weight(program, weight); });
    elements += uint64_t{weight.groups()} * weight.rows() * weight.columns();
    expect_between("the number of elements in all weights", elements, 1, limits::kWeightElements);
  }
}

}  // namespace reprise
