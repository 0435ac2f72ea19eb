#include "runtime/operations/sorted_rows.h"

namespace reprise::operations {
namespace {

struct Combine {
  static constexpr std::string_view kName = "combine";
  static constexpr OperandSlot kOperands[] = {reads("x"),
                                              reads("table"),
                                              reads("shares"),
                                              reads("shared").or_absent(),
                                              reads("shared_gate").or_absent(),
                                              writes("y")};

  static void verify(const CheckedOperation& op) {
    const int32_t width = op.width_in_units("y", kVectorElements);
    const int64_t slots = slots_of(op);
    op.expect_rows("x", kBf16, slots * width);
    expect_whole_buffers(op, {"x"});
    op.expect_rows("shares", kFp32, slots, sizeof(float));
    if (op.has("shared") != op.has("shared_gate"))
      fail("it needs shared and shared_gate, or neither");
    op.expect_rows("shared", kBf16, width);
    op.expect_rows("shared_gate", kFp32, 1, sizeof(float));
    op.expect_rows("y", kBf16, width);
  }

  static CombineArgs bind(const BoundOperation& op) {
    const int32_t slots = slots_of(op);
    return {.rows = op.row_count(),
            .sorted = sorted_rows(op, "x", slots),
            .table = table_of(op, slots),
            .shares = op.rows<float>("shares"),
            .shared = op.rows<Bf16>("shared"),
            .shared_gate = op.rows<float>("shared_gate"),
            .y = op.rows<Bf16>("y")};
  }
};

}  // namespace

constinit const OperationKind combine = kind_of<Combine>();

}  // namespace reprise::operations
