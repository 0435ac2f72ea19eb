#include "kernels/ngrams/ngrams.h"
#include "runtime/operations/definition.h"
#include "runtime/operations/shapes.h"

namespace reprise::operations {
namespace {

struct NgramConv {
  static constexpr std::string_view kName = "ngram_conv";
  static constexpr OperandSlot kOperands[] = {
      reads("x"),       weight("weight"),        reads("gated"),
      reads("streams"), writes_plane("history"), writes("y")};
  static constexpr AttributeSlot kAttributes[] = {count("window")};

  static Plane plane(const OperationView& op) {
    return rows_plane("ngram_conv", op.width("x"), op.count("window"));
  }

  static int32_t taps_of(const OperationView& op) {
    return static_cast<int32_t>(op.weight("weight").columns);
  }

  static void verify(const CheckedOperation& op) {
    const int32_t width = op.width_in_units("x", 2 * kVectorElements);
    expect_between("the number of taps", taps_of(op), 2, kMaxWindow);
    expect_between("window", op.count("window"), 1, kMaxWindow);
    expect_multiple("window", op.count("window"), taps_of(op) - 1);
    op.expect_rows("x", kBf16, width);
    op.expect_vector("weight", int64_t{width} * taps_of(op));
    for (const char* rows : {"gated", "streams", "y"}) op.expect_rows(rows, kFp32, width);
  }

  static NgramConvArgs bind(const BoundOperation& op) {
    return {.step = op.step(),
            .taps = taps_of(op),
            .dilation = op.count("window") / (taps_of(op) - 1),
            .x = op.rows<Bf16>("x"),
            .weight = op.vector("weight"),
            .gated = op.rows<float>("gated"),
            .streams = op.rows<float>("streams"),
            .kept_rows = op.blocks("history", BlockKind::kWindowRow),
            .y = op.rows<float>("y")};
  }
};

}  // namespace

constinit const OperationKind ngram_conv = kind_of<NgramConv>();

}  // namespace reprise::operations
