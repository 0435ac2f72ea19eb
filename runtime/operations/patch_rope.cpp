#include "kernels/patches/patches.h"
#include "runtime/operations/definition.h"
#include "runtime/operations/shapes.h"

namespace reprise::operations {
namespace {

struct PatchRope {
  static constexpr std::string_view kName = "patch_rope";
  static constexpr OperandSlot kOperands[] = {reads("x"), writes("y").or_in_place_of("x")};
  static constexpr AttributeSlot kAttributes[] = {list("frequencies")};

  static void verify(const CheckedOperation& op) {
    expect_patch_heads(op, 4 * op.length("frequencies"));
    op.expect_rows("y", kBf16, op.width("x"));
  }

  static PatchRopeArgs bind(const BoundOperation& op) {
    return {.rows = op.row_count(),
            .grid = op.grid(),
            .head_size = 4 * op.length("frequencies"),
            .frequencies = op.list("frequencies"),
            .x = op.rows<Bf16>("x"),
            .y = op.rows<Bf16>("y")};
  }
};

}  // namespace

constinit const OperationKind patch_rope = kind_of<PatchRope>();

}  // namespace reprise::operations
