#include "kernels/elementwise/elementwise.h"
#include "runtime/operations/definition.h"

namespace reprise::operations {
namespace {

struct AddConstant {
  static constexpr std::string_view kName = "add_constant";
  static constexpr OperandSlot kOperands[] = {reads("x"), writes("sum")};
  static constexpr AttributeSlot kAttributes[] = {list("values")};

  static void verify(const CheckedOperation& op) {
    op.width_in_units("x", kVectorElements);
    for (const char* rows : {"x", "sum"}) op.expect_rows(rows, kFp32, op.length("values"));
  }

  static AddConstantArgs bind(const BoundOperation& op) {
    return {op.row_count(), op.rows<float>("x"), op.list("values"), op.rows<float>("sum")};
  }
};

}  // namespace

constinit const OperationKind add_constant = kind_of<AddConstant>();

}  // namespace reprise::operations
