#include "kernels/block_index/block_index.h"
#include "runtime/operations/definition.h"
#include "runtime/operations/shapes.h"

namespace reprise::operations {
namespace {

struct IndexAppend {
  static constexpr std::string_view kName = "index_append";
  static constexpr OperandSlot kOperands[] = {reads("x"), writes_plane("index")};
  static constexpr AttributeSlot kAttributes[] = {count("head_size"), count("block"),
                                                  count("delay")};

  static Plane plane(const OperationView& op) { return index_plane(op); }

  static void verify(const CheckedOperation& op) {
    expect_index_shape(op, op.count("head_size"));
    op.expect_rows("x", kBf16, op.count("head_size"));
  }

  static IndexAppendArgs bind(const BoundOperation& op) {
    return {op.step(), key_blocks_of(op), op.rows<Bf16>("x"), op.pages("index")};
  }
};

}  // namespace

constinit const OperationKind index_append = kind_of<IndexAppend>();

}  // namespace reprise::operations
