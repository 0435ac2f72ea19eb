#include "kernels/elementwise/elementwise.h"
#include "runtime/operations/definition.h"

namespace reprise::operations {
namespace {

struct Scale {
  static constexpr std::string_view kName = "scale";
  static constexpr OperandSlot kOperands[] = {reads("x"), writes("y")};
  static constexpr AttributeSlot kAttributes[] = {number("factor")};

  static void verify(const CheckedOperation& op) {
    for (const char* rows : {"x", "y"}) op.expect_rows(rows, op.element("x"), op.width("x"));
  }

  static ScaleArgs bind(const BoundOperation& op) {
    ScaleArgs args{op.row_count(), op.number("factor")};
    if (op.element("x") == kFp32) {
      args.x_fp32 = op.rows<float>("x");
      args.y_fp32 = op.rows<float>("y");
    } else {
      args.x = op.rows<Bf16>("x");
      args.y = op.rows<Bf16>("y");
    }
    return args;
  }
};

}  // namespace

constinit const OperationKind scale = kind_of<Scale>();

}  // namespace reprise::operations
