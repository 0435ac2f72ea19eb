#include "kernels/patches/patches.h"
#include "kernels/support/format.h"
#include "runtime/operations/definition.h"

namespace reprise::operations {
namespace {

struct MergePatches {
  static constexpr std::string_view kName = "merge_patches";
  static constexpr OperandSlot kOperands[] = {reads_source("x"), writes("y")};

  static void verify(const CheckedOperation& op) {
    if (op.stage().name != kMerger) fail("it cannot stand in this stage");
    const int32_t width = op.width_in_units("x", kVectorElements);
    op.expect_rows("x", kBf16, width);
    op.expect_rows("y", kBf16, kMergedPatches * width);
  }

  static MergePatchesArgs bind(const BoundOperation& op) {
    return {op.row_count(), op.rows<Bf16>("x"), op.rows<Bf16>("y")};
  }
};

}  // namespace

constinit const OperationKind merge_patches = kind_of<MergePatches>();

}  // namespace reprise::operations
