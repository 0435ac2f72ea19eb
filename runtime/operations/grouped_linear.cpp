#include "kernels/linear/linear.h"
#include "runtime/operations/sorted_rows.h"

namespace reprise::operations {
namespace {

struct GroupedLinear {
  static constexpr std::string_view kName = "grouped_linear";
  static constexpr OperandSlot kOperands[] = {reads("x"), reads("table"), weight("groups"),
                                              writes("y")};

  static void verify(const CheckedOperation& op) {
    const WeightShape& matrix = op.expect_matrix("groups");
    const int64_t slots = slots_of(op);
    const uint32_t outputs = matrix.rows / (matrix.kind == WeightShape::Kind::kGatedMatrix ? 2 : 1);
    expect_equal("the number of groups", matrix.groups, dispatch_of(op).count("expert_count"));
    expect_equal("the first group", op.operand("groups").first, 0);
    expect_multiple("the number of outputs", outputs, kVectorElements);
    op.expect_rows("x", kBf16, slots * matrix.columns);
    op.expect_rows("y", kBf16, slots * outputs);
    expect_whole_buffers(op, {"x", "y"});
  }

  static LinearArgs bind(const BoundOperation& op) {
    const int32_t slots = slots_of(op);
    const SegmentTable* segments = table_of(op, slots).segments;
    return {
        .rows = {op.row_count().capacity * slots, segments != nullptr ? &segments->rows : nullptr},
        .x = sorted_rows(op, "x", slots),
        .weight = op.matrix("groups"),
        .y = sorted_rows(op, "y", slots),
        .workspace = op.workspace(),
        .segments = segments,
        .groups = op.groups("groups")};
  }

  static void adjust_cost(const OperationView& op, OperationCost& cost) {
    const WeightShape& matrix = op.weight("groups");
    cost.groups = static_cast<int32_t>(matrix.groups);
    cost.used_groups = std::min(slots_of(op), cost.groups);
    cost.shape = text("{} x {}", cost.groups, shape_text(matrix));
    cost.weight_bytes *= cost.used_groups;
    cost.flops_per_row = uint64_t{2} * slots_of(op) * matrix.rows * matrix.columns;
  }
};

}  // namespace

constinit const OperationKind grouped_linear = kind_of<GroupedLinear>();

}  // namespace reprise::operations
