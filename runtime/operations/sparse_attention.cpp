#include "kernels/step/step_plan.h"
#include "runtime/operations/attending.h"

namespace reprise::operations {
namespace {

struct SparseAttention {
  static constexpr std::string_view kName = "sparse_attention";
  static constexpr OperandSlot kOperands[] = {reads("q"), reads_plane("kv"), reads("picked"),
                                              reads("gate").or_absent(), writes("y")};
  static constexpr AttributeSlot kAttributes[] = {
      number("scale"),    count("block"), count("delay"), count("heads"),
      count("head_size"), count("k"),     count("v")};

  static Plane plane(const OperationView& op) { return kv_plane(attention_shape_of(op, "")); }

  static void verify(const CheckedOperation& op) {
    expect_between("query_heads / kv_heads", checked_attention(op).group(), 1, kSplitQueryRows);
    expect_key_blocks(op);
    expect_equal("delay", op.count("delay"), op.stage().is_drafting() ? 1 : 0);
    expect_picked(op);
  }

  static AttentionArgs bind(const BoundOperation& op) {
    AttentionArgs args = attention_of(op);
    args.picked = op.rows<float>("picked");
    args.key_blocks = key_blocks_of(op);
    return args;
  }

  // As for a row that is past the budget, and so sees as many keys as any other.
  static void adjust_cost(const OperationView& op, OperationCost& cost) {
    const auto keys = static_cast<uint64_t>(op.width("picked")) * op.count("block");
    cost.flops_per_row = keys * 4 * op.width("q");
  }
};

}  // namespace

constinit const OperationKind sparse_attention = kind_of<SparseAttention>();

}  // namespace reprise::operations
