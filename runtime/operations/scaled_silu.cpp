#include "kernels/residual_streams/residual_streams.h"
#include "runtime/operations/definition.h"

namespace reprise::operations {
namespace {

struct ScaledSilu {
  static constexpr std::string_view kName = "scaled_silu";
  static constexpr OperandSlot kOperands[] = {reads("x"), writes("y")};
  static constexpr AttributeSlot kAttributes[] = {number("factor")};

  static void verify(const CheckedOperation& op) {
    const int32_t width = op.width_in_units("x", kVectorElements);
    op.expect_rows("x", kFp32, width);
    op.expect_rows("y", kBf16, width);
  }

  static ScaledSiluArgs bind(const BoundOperation& op) {
    return {op.row_count(), op.number("factor"), op.rows<float>("x"), op.rows<Bf16>("y")};
  }
};

}  // namespace

constinit const OperationKind scaled_silu = kind_of<ScaledSilu>();

}  // namespace reprise::operations
