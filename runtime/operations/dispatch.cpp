#include "kernels/route/route.h"
#include "runtime/operations/sorted_rows.h"

namespace reprise::operations {
namespace {

struct Dispatch {
  static constexpr std::string_view kName = "dispatch";
  static constexpr OperandSlot kOperands[] = {reads("x"), reads("experts"), writes("sorted"),
                                              writes("table")};
  static constexpr AttributeSlot kAttributes[] = {count("expert_count")};

  static void verify(const CheckedOperation& op) {
    const int32_t width = op.width_in_units("x", kVectorElements);
    const int32_t slots = op.width("experts");
    expect_between("the number of used experts", slots, 1, kMaxUsedExperts);
    expect_between("expert_count", op.count("expert_count"), 2, kMaxExperts);
    op.expect_rows("x", kBf16, width);
    op.expect_rows("experts", kFp32, slots, sizeof(float));
    op.expect_rows("sorted", kBf16, int64_t{slots} * width);
    op.expect_rows("table", kFp32, DispatchTable::row_words(slots));
    expect_whole_buffers(op, {"sorted", "table"});
  }

  static DispatchArgs bind(const BoundOperation& op) {
    const int32_t slots = op.width("experts");
    return {.rows = op.row_count(),
            .x = op.rows<Bf16>("x"),
            .experts = op.rows<float>("experts"),
            .expert_count = op.count("expert_count"),
            .sorted = sorted_rows(op, "sorted", slots),
            .table = table_of(op, slots)};
  }
};

}  // namespace

constinit const OperationKind dispatch = kind_of<Dispatch>();

}  // namespace reprise::operations
