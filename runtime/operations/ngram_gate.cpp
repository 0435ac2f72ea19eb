#include "kernels/ngrams/ngrams.h"
#include "kernels/residual_streams/residual_streams.h"
#include "runtime/operations/definition.h"

namespace reprise::operations {
namespace {

struct NgramGate {
  static constexpr std::string_view kName = "ngram_gate";
  static constexpr OperandSlot kOperands[] = {reads("key"), reads("query"), reads("value"),
                                              writes("y")};

  static void verify(const CheckedOperation& op) {
    const int32_t one = op.width_in_units("value", kVectorElements);
    expect_between("the width of value", one, 1, kMaxStreamWidth);
    const int32_t all = op.width_in_units("y", one);
    expect_between("the number of streams", all / one, 1, kMaxStreams);
    op.expect_rows("key", kBf16, all);
    op.expect_rows("query", kBf16, all);
    op.expect_rows("value", kBf16, one);
    op.expect_rows("y", kFp32, all);
  }

  static NgramGateArgs bind(const BoundOperation& op) {
    return {op.row_count(), op.rows<Bf16>("key"), op.rows<Bf16>("query"), op.rows<Bf16>("value"),
            op.rows<float>("y")};
  }
};

}  // namespace

constinit const OperationKind ngram_gate = kind_of<NgramGate>();

}  // namespace reprise::operations
