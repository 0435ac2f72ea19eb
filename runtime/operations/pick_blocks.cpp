#include "kernels/block_index/block_index.h"
#include "runtime/operations/definition.h"
#include "runtime/operations/shapes.h"

namespace reprise::operations {
namespace {

struct PickBlocks {
  static constexpr std::string_view kName = "pick_blocks";
  static constexpr OperandSlot kOperands[] = {reads("q"), reads_plane("index"), writes("picked")};
  static constexpr AttributeSlot kAttributes[] = {count("head_size"), count("block"),
                                                  count("delay")};

  static Plane plane(const OperationView& op) { return index_plane(op); }

  static void verify(const CheckedOperation& op) {
    const int32_t size = op.count("head_size");
    expect_index_shape(op, size);
    expect_between("the number of heads", op.width_in_units("q", size) / size, 1, kMaxIndexHeads);
    op.expect_rows("q", kBf16, op.width("q"));
    expect_picked(op);
  }

  static PickBlocksArgs bind(const BoundOperation& op) {
    return {.step = op.step(),
            .blocks = key_blocks_of(op),
            .head_size = op.count("head_size"),
            .q = op.rows<Bf16>("q"),
            .pages = op.pages("index"),
            .workspace = op.workspace(),
            .picked = op.rows<float>("picked")};
  }

  static void adjust_cost(const OperationView& op, OperationCost& cost) {
    cost.flops_per_key = uint64_t{2} * op.width("q") / op.count("block");
    cost.bytes_per_key = plane(op).bytes / kPageRows;
  }
};

}  // namespace

constinit const OperationKind pick_blocks = kind_of<PickBlocks>();

}  // namespace reprise::operations
