#include <unordered_set>

#include "runtime/program/limits.h"
#include "runtime/program/verify.h"
#include "runtime/program/weight_encodings.h"

namespace reprise {
namespace {

namespace limits = program_limits;

constexpr uint64_t kMatrixUnit = kVectorBytes / sizeof(Bf16);

uint64_t row_elements(const rpx::Tensor& tensor) {
  uint64_t elements = 1;
  for (uint32_t i = 1; i < tensor.shape()->size(); ++i) {
    elements *= tensor.shape()->Get(i);
    expect_between("the length of a row", elements, 1, limits::kExtent);
  }
  return elements;
}

void verify_tensor(const rpx::Tensor& tensor) {
  expect_name("the name", tensor.name()->string_view());
  expect_aligned("the shape", *tensor.shape());
  expect_between("the number of dimensions", tensor.shape()->size(), 1, limits::kDimensions);
  for (const int64_t extent : *tensor.shape()) {
    expect_between("a dimension", extent, 1, limits::kExtent);
  }
  row_elements(tensor);
  if (tensor.type() > rpx::StoredType::MAX) {
    fail("the stored type {} is unknown", static_cast<int>(tensor.type()));
  }
  expect_finite("the range of random values", tensor.random_high() - tensor.random_low());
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
  expect_between("run_rows", part.run_rows(), 1, limits::kExtent);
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

void verify_weight(const rpx::Program& program, const rpx::Weight& weight) {
  if (weight.kind() > rpx::WeightKind::MAX) {
    fail("the kind {} is unknown", static_cast<int>(weight.kind()));
  }
  const bool is_vector = weight.kind() == rpx::WeightKind::Vector;
  if (is_vector) expect_encoding("the encoding", weight.encoding(), rpx::Encoding::Fp32);
  if (!is_vector) verify_matrix_encoding(weight.encoding(), weight.columns());
  if (weight.up_encoding().has_value()) {
    if (weight.kind() != rpx::WeightKind::GatedMatrix)
      fail("it has two encodings, but is not gated");
    verify_matrix_encoding(*weight.up_encoding(), weight.columns());
  }
  expect_between("rows", weight.rows(), 1, limits::kExtent);
  expect_between("columns", weight.columns(), 1, limits::kExtent);
  if (!is_vector) expect_multiple("columns", weight.columns(), kMatrixUnit);
  if (weight.kind() == rpx::WeightKind::GatedMatrix) {
    expect_multiple("rows", weight.rows(), 2 * kMatrixUnit);
  }
  expect_between("the number of parts", weight.parts()->size(), 1, limits::kParts);
  uint64_t rows = 0;
  for (const rpx::WeightPart* part : *weight.parts()) {
    rows += verify_part(program, *part, weight.columns());
  }
  expect_equal("the number of rows in its parts", rows, weight.rows());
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
    elements += uint64_t{weight.rows()} * weight.columns();
  }
  expect_between("the number of elements in all weights", elements, 1, limits::kWeightElements);
}

}  // namespace reprise
