#include "kernels/patch_attention/patch_attention.h"

#include "runtime/operations/definition.h"
#include "runtime/operations/shapes.h"

namespace reprise::operations {
namespace {

struct PatchAttention {
  static constexpr std::string_view kName = "patch_attention";
  static constexpr OperandSlot kOperands[] = {reads("x"), writes("y")};
  static constexpr AttributeSlot kAttributes[] = {count("head_size")};

  static void verify(const CheckedOperation& op) {
    expect_patch_heads(op, op.count("head_size"));
    op.expect_rows("y", kBf16, op.width("x") / 3);
  }

  static PatchAttentionArgs bind(const BoundOperation& op) {
    return {.rows = op.row_count(),
            .grid = op.grid(),
            .head_size = op.count("head_size"),
            .x = op.rows<Bf16>("x"),
            .y = op.rows<Bf16>("y")};
  }
};

}  // namespace

constinit const OperationKind patch_attention = kind_of<PatchAttention>();

}  // namespace reprise::operations
