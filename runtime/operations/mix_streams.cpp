#include "kernels/residual_streams/residual_streams.h"
#include "runtime/operations/definition.h"

namespace reprise::operations {
namespace {

struct MixStreams {
  static constexpr std::string_view kName = "mix_streams";
  static constexpr OperandSlot kOperands[] = {reads("x"), reads("logits"), writes("y")};

  static void verify(const CheckedOperation& op) {
    const int32_t one = op.width_in_units("y", kVectorElements);
    expect_between("the width of y", one, 1, kMaxStreamWidth);
    for (const char* all : {"x", "logits"}) op.expect_rows(all, kBf16, op.width_in_units("x", one));
    op.expect_rows("y", kBf16, one);
  }

  static MixStreamsArgs bind(const BoundOperation& op) {
    return {op.row_count(), op.rows<Bf16>("x"), op.rows<Bf16>("logits"), op.rows<Bf16>("y")};
  }
};

}  // namespace

constinit const OperationKind mix_streams = kind_of<MixStreams>();

}  // namespace reprise::operations
