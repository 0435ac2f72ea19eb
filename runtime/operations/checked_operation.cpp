#include "runtime/operations/checked_operation.h"

#include "kernels/support/format.h"

namespace reprise {

void CheckedOperation::expect_rows(std::string_view name, Element wanted, int64_t columns,
                                   size_t alignment) const {
  if (!has(name)) return;
  const auto name_of = [](Element type) { return type == Element::kFp32 ? "Fp32" : "Bf16"; };
  if (element(name) != wanted)
    fail("{} is {}; it must be {}", name, name_of(element(name)), name_of(wanted));
  expect_equal(text("the width of {}", name), operand(name).width, columns);
  expect_multiple(text("the first column of {}", name), operand(name).first,
                  alignment / bytes_of(wanted));
}

int32_t CheckedOperation::width_in_units(std::string_view name, int32_t unit) const {
  expect_multiple(text("the width of {}", name), width(name), unit);
  return width(name);
}

void CheckedOperation::expect_vector(std::string_view name, int64_t elements) const {
  if (!has(name)) return;
  const WeightShape& vector = weight(name);
  const uint32_t index = operand(name).index;
  if (vector.kind != WeightShape::Kind::kVector) fail("weight {} is not a vector", index);
  expect_equal(text("the length of weight {}", index), uint64_t{vector.rows} * vector.columns,
               elements);
}

const WeightShape& CheckedOperation::expect_matrix(std::string_view name) const {
  if (const auto kind = weight(name).kind;
      kind == WeightShape::Kind::kVector || kind == WeightShape::Kind::kTable)
    fail("weight {} is not a matrix", operand(name).index);
  return weight(name);
}

void CheckedOperation::expect_not_negative(std::string_view name) const {
  if (number(name) < 0) fail("{} is {}; it must not be negative", name, number(name));
}

void CheckedOperation::expect_query_group(int32_t group) const {
  if (query_group_ == 0) query_group_ = group;
  expect_equal("query_heads / kv_heads", group, query_group_);
}

}  // namespace reprise
