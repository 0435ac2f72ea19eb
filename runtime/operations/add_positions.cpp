#include "kernels/patches/patches.h"
#include "runtime/operations/definition.h"

namespace reprise::operations {
namespace {

struct AddPositions {
  static constexpr std::string_view kName = "add_positions";
  static constexpr OperandSlot kOperands[] = {reads("x"), weight("table"), writes("sum")};
  static constexpr AttributeSlot kAttributes[] = {count("side")};

  static void verify(const CheckedOperation& op) {
    const int64_t side = op.count("side");
    expect_between("side", side, 1, 1024);
    for (const char* rows : {"x", "sum"}) op.expect_rows(rows, kFp32, op.width("x"));
    op.expect_vector("table", side * side * op.width("x"));
  }

  static AddPositionsArgs bind(const BoundOperation& op) {
    return {.rows = op.row_count(),
            .grid = op.grid(),
            .x = op.rows<float>("x"),
            .table = op.vector("table"),
            .side = op.count("side"),
            .sum = op.rows<float>("sum")};
  }
};

}  // namespace

constinit const OperationKind add_positions = kind_of<AddPositions>();

}  // namespace reprise::operations
