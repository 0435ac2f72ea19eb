#include "kernels/step/step_plan.h"
#include "runtime/operations/attending.h"

namespace reprise::operations {
namespace {

struct Attention {
  static constexpr std::string_view kName = "attention";
  static constexpr OperandSlot kOperands[] = {reads("q"), reads_plane("kv"),
                                              reads("gate").or_absent(), writes("y")};
  static constexpr AttributeSlot kAttributes[] = {number("scale"), count("heads"),
                                                  count("head_size"), count("k"), count("v")};

  static Plane plane(const OperationView& op) { return kv_plane(attention_shape_of(op, "")); }

  static void verify(const CheckedOperation& op) {
    const AttentionShape shape = checked_attention(op);
    // A pass of the drafter has no tiles, so one split must hold all query heads of a KV head.
    if (op.stage().is_drafting())
      expect_between("query_heads / kv_heads", shape.group(), 1, kSplitQueryRows);
  }

  static AttentionArgs bind(const BoundOperation& op) {
    AttentionArgs args = attention_of(op);
    args.hides_first_key = op.stage().is_drafting();
    return args;
  }

  static void adjust_cost(const OperationView& op, OperationCost& cost) {
    cost.flops_per_key = uint64_t{4} * op.width("q");
    cost.bytes_per_key = plane(op).bytes / kPageRows;
  }
};

}  // namespace

constinit const OperationKind attention = kind_of<Attention>();

}  // namespace reprise::operations
