#include "kernels/elementwise/elementwise.h"
#include "runtime/operations/definition.h"

namespace reprise::operations {
namespace {

struct Gelu {
  static constexpr std::string_view kName = "gelu";
  static constexpr OperandSlot kOperands[] = {reads("x"), writes("y").or_in_place_of("x")};
  static constexpr AttributeSlot kAttributes[] = {count("exact")};

  static void verify(const CheckedOperation& op) {
    const int32_t width = op.width_in_units("x", kVectorElements);
    for (const char* rows : {"x", "y"}) op.expect_rows(rows, kBf16, width);
    expect_between("exact", op.count("exact"), 0, 1);
  }

  static GeluArgs bind(const BoundOperation& op) {
    return {op.row_count(), op.count("exact") == 1, op.rows<Bf16>("x"), op.rows<Bf16>("y")};
  }
};

}  // namespace

constinit const OperationKind gelu = kind_of<Gelu>();

}  // namespace reprise::operations
