#include "kernels/residual_streams/residual_streams.h"
#include "kernels/support/format.h"
#include "runtime/operations/definition.h"

namespace reprise::operations {
namespace {

struct StreamNorm {
  static constexpr std::string_view kName = "stream_norm";
  static constexpr OperandSlot kOperands[] = {reads("x"),
                                              weight("weight"),
                                              reads("addend").or_absent(),
                                              reads("gates").or_absent(),
                                              writes("y"),
                                              writes("sum").or_absent().or_in_place_of("x")};
  static constexpr AttributeSlot kAttributes[] = {count("streams"), number("offset"),
                                                  number("epsilon")};

  static void verify(const CheckedOperation& op) {
    const int32_t streams = op.count("streams");
    expect_between("streams", streams, 1, kMaxStreams);
    const int32_t all = op.width_in_units("y", streams * kVectorElements);
    const int32_t one = all / streams;
    expect_between("the width of a stream", one, 1, kMaxStreamWidth);
    op.expect_rows("x", op.element("x"), op.width("x") == one ? one : all);
    op.expect_vector("weight", all);
    op.expect_rows("addend", kBf16, one);
    if (op.has("gates") && !op.has("addend")) fail("it has gates, and no addend");
    op.expect_rows("gates", kFp32, streams, sizeof(float));
    op.expect_not_negative("epsilon");
    op.expect_rows("y", kBf16, all);
    if (op.has("sum")) op.expect_rows("sum", op.element("sum"), all);
  }

  template <typename Narrow, typename Wide>
  static EitherRows<Narrow, Wide> either(const BoundOperation& op, std::string_view name) {
    if (!op.has(name)) return {};
    if (op.element(name) == kBf16) return {.bf16 = op.rows<Bf16>(name)};
    return {.fp32 = op.rows<float>(name)};
  }

  static StreamNormArgs bind(const BoundOperation& op) {
    return {.rows = op.row_count(),
            .streams = op.count("streams"),
            .x = either<const Bf16, const float>(op, "x"),
            .addend = op.rows<Bf16>("addend"),
            .gates = op.rows<float>("gates"),
            .weight = op.vector("weight"),
            .weight_offset = op.number("offset"),
            .epsilon = op.number("epsilon"),
            .y = op.rows<Bf16>("y"),
            .sum = either<Bf16, float>(op, "sum")};
  }
};

}  // namespace

constinit const OperationKind stream_norm = kind_of<StreamNorm>();

}  // namespace reprise::operations
