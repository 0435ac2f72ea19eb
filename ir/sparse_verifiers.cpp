// What makes sparse attention meaningful.

#include "ir/rules.h"

namespace reprise::ir {

LogicalResult BlockIndexType::verify(EmitError error, int64_t head_size, int64_t block, int64_t) {
  return verify_sizes(error, {head_size, block});
}

LogicalResult PoolKeysOp::verify() {
  const int64_t size = width_of(getX());
  return Rules(*this)
      .norm(getNorm(), size, getEpsilon())
      .rotation(*this, size)
      .width("y", getY(), size)
      .type("the new state", getNewHistory(), getHistory().getType());
}

LogicalResult IndexAppendOp::verify() {
  const BlockIndexType index = getIndex().getType();
  auto pool = getX().getDefiningOp<PoolKeysOp>();
  return Rules(*this)
      .require(pool && pool.getHistory().getType() ==
                           OpenBlockType::get(getContext(), index.getBlock(), index.getDelay()),
               "needs keys that were pooled for the blocks of its index")
      .width("x", getX(), index.getHeadSize())
      .type("the new state", getNewIndex(), index);
}

LogicalResult PickBlocksOp::verify() {
  return Rules(*this)
      .multiple("q", getQ(), getIndex().getType().getHeadSize())
      .type("the new state", getNewIndex(), getIndex().getType());
}

LogicalResult SparseAttentionOp::verify() {
  auto pick = getPicked().getDefiningOp<PickBlocksOp>();
  const BlockIndexType index = pick ? pick.getIndex().getType() : nullptr;
  return Rules(*this).attention(*this).require(
      index && index.getBlock() == getBlock() && index.getDelay() == getDelay(),
      "needs blocks that were picked from an index of its own block and delay");
}

}  // namespace reprise::ir
