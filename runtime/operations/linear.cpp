#include "kernels/linear/linear.h"

#include "kernels/support/format.h"
#include "runtime/operations/definition.h"

namespace reprise::operations {
namespace {

struct Linear {
  static constexpr std::string_view kName = "linear";
  static constexpr OperandSlot kOperands[] = {reads("x"), weight("weight"),
                                              weight("bias").or_absent(), writes("y")};

  static void verify(const CheckedOperation& op) {
    const WeightShape& matrix = op.expect_matrix("weight");
    const bool is_gated = matrix.kind == WeightShape::Kind::kGatedMatrix;
    op.expect_rows("x", kBf16, matrix.columns);
    if (is_gated && op.has("bias")) fail("a gated product takes no bias");
    op.expect_vector("bias", matrix.rows);
    op.expect_rows("y", is_gated ? kBf16 : op.element("y"),
                   is_gated ? matrix.rows / 2 : matrix.rows);
  }

  static LinearArgs bind(const BoundOperation& op) {
    LinearArgs args{.rows = op.row_count(),
                    .x = op.rows<Bf16>("x"),
                    .weight = op.matrix("weight"),
                    .bias = op.vector("bias"),
                    .workspace = op.workspace()};
    if (op.element("y") == kFp32) {
      args.y_fp32 = op.rows<float>("y");
    } else {
      args.y = op.rows<Bf16>("y");
    }
    return args;
  }

  static void adjust_cost(const OperationView& op, OperationCost& cost) {
    const WeightShape& matrix = op.weight("weight");
    cost.shape = shape_text(matrix);
    cost.flops_per_row = uint64_t{2} * matrix.rows * matrix.columns;
  }
};

}  // namespace

constinit const OperationKind linear = kind_of<Linear>();

}  // namespace reprise::operations
