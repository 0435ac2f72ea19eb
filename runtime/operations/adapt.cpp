#include "kernels/adapt/adapt.h"

#include "kernels/support/format.h"
#include "runtime/operations/definition.h"

namespace reprise::operations {
namespace {

struct Adapt {
  static constexpr std::string_view kName = "adapt";
  // The weight is not read. It says which rows of which tensors the site's outputs are.
  static constexpr OperandSlot kOperands[] = {reads("x"), weight("weight"), reads("product"),
                                              writes("y").or_in_place_of("product")};
  static constexpr AttributeSlot kAttributes[] = {count("site")};

  static void verify(const CheckedOperation& op) {
    const WeightShape& matrix = op.expect_matrix("weight");
    expect_equal("the number of the weight's groups", matrix.groups, 1);
    op.expect_rows("x", kBf16, matrix.columns);
    for (const char* rows : {"product", "y"}) op.expect_rows(rows, op.element("y"), matrix.rows);
    const auto place_of = [&](const char* name) {
      const Operand& rows = op.operand(name);
      if (rows.kind != Operand::Kind::kRows) fail("{} is not in the arena", name);
      return std::pair(op.stage().buffers[rows.index].offset, rows.first);
    };
    if (place_of("y") != place_of("product")) fail("y must take the place of the product");
  }

  static AdaptArgs bind(const BoundOperation& op) {
    const bool is_fp32 = op.element("y") == kFp32;
    return {.step = op.step(),
            .site = op.count("site"),
            .x = op.rows<Bf16>("x"),
            .y = is_fp32 ? Rows<Bf16>() : op.rows<Bf16>("y"),
            .y_fp32 = is_fp32 ? op.rows<float>("y") : Rows<float>(),
            .workspace = op.workspace()};
  }

  // A row without an adapter costs nothing.
  static void adjust_cost(const OperationView&, OperationCost& cost) {
    cost.weight_bytes = cost.bytes_per_row = 0;
  }
};

}  // namespace

constinit const OperationKind adapt = kind_of<Adapt>();

}  // namespace reprise::operations
