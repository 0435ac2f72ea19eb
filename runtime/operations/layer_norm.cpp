#include "kernels/layer_norm/layer_norm.h"

#include "runtime/operations/definition.h"

namespace reprise::operations {
namespace {

struct LayerNorm {
  static constexpr std::string_view kName = "layer_norm";
  static constexpr OperandSlot kOperands[] = {reads("x"), weight("weight"), weight("bias"),
                                              writes("y")};
  static constexpr AttributeSlot kAttributes[] = {number("epsilon")};

  static void verify(const CheckedOperation& op) {
    const int32_t width = op.width_in_units("x", kVectorElements);
    expect_between("the width of x", width, 1, kMaxLayerNormWidth);
    op.expect_rows("x", kFp32, width);
    for (const char* vector : {"weight", "bias"}) op.expect_vector(vector, width);
    op.expect_not_negative("epsilon");
    op.expect_rows("y", kBf16, width);
  }

  static LayerNormArgs bind(const BoundOperation& op) {
    return {.rows = op.row_count(),
            .x = op.rows<float>("x"),
            .weight = op.vector("weight"),
            .bias = op.vector("bias"),
            .epsilon = op.number("epsilon"),
            .y = op.rows<Bf16>("y")};
  }
};

}  // namespace

constinit const OperationKind layer_norm = kind_of<LayerNorm>();

}  // namespace reprise::operations
