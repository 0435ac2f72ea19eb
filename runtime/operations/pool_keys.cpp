#include "kernels/block_index/block_index.h"
#include "runtime/operations/definition.h"
#include "runtime/operations/shapes.h"

namespace reprise::operations {
namespace {

struct PoolKeys {
  static constexpr std::string_view kName = "pool_keys";
  static constexpr OperandSlot kOperands[] = {reads("x"), weight("norm"), writes_plane("history"),
                                              writes("y")};
  static constexpr AttributeSlot kAttributes[] = {count("block"),      count("delay"),
                                                  number("offset"),    number("epsilon"),
                                                  list("frequencies"), number("scale")};

  static Plane plane(const OperationView& op) {
    return rows_plane("open_block", op.width("x"), op.count("block") - 1);
  }

  static void verify(const CheckedOperation& op) {
    const int32_t size = op.width("x");
    expect_index_shape(op, size);
    op.expect_rows("x", kBf16, size);
    op.expect_vector("norm", size);
    op.expect_not_negative("epsilon");
    expect_rotation(op, size);
    op.expect_rows("y", kBf16, size);
  }

  static PoolKeysArgs bind(const BoundOperation& op) {
    return {.step = op.step(),
            .blocks = key_blocks_of(op),
            .x = op.rows<Bf16>("x"),
            .norm = op.vector("norm"),
            .weight_offset = op.number("offset"),
            .epsilon = op.number("epsilon"),
            .frequencies = op.list("frequencies"),
            .pairs = op.length("frequencies"),
            .rotation_scale = op.number("scale"),
            .kept_rows = op.blocks("history", BlockKind::kWindowRow),
            .y = op.rows<Bf16>("y")};
  }
};

}  // namespace

constinit const OperationKind pool_keys = kind_of<PoolKeys>();

}  // namespace reprise::operations
