// What makes residual streams and n-gram embeddings meaningful.

#include "ir/rules.h"

namespace reprise::ir {

LogicalResult StreamNormOp::verify() {
  const int64_t all = width_of(getY());
  const RowsType one = getY().getType().withWidth(std::max<int64_t>(all / getStreams(), 1));
  const mlir::ValueRange added = getAdded();
  Rules rules(*this);
  rules.multiple("y", getY(), getStreams())
      .width("x", getX(), width_of(getX()) == one.getWidth() ? one.getWidth() : all)
      .norm(getWeight(), all, getEpsilon())
      .width("the sum", getSum(), all)
      .require(added.size() <= 2, "adds one output, with or without gates");
  if (!added.empty()) rules.type("the output", added[0], one);
  if (added.size() > 1)
    rules.type("the gates", added[1], one.withWidth(getStreams()).with(Encoding::kF32));
  return rules;
}

LogicalResult ScaledSiluOp::verify() {
  return Rules(*this)
      .width("y", getY(), width_of(getX()))
      .require(getFactor().isFinite(), "factor must be finite");
}

LogicalResult MixStreamsOp::verify() {
  return Rules(*this)
      .multiple("x", getX(), width_of(getY()))
      .width("the logits", getLogits(), width_of(getX()));
}

LogicalResult NgramEmbedOp::verify() {
  const int64_t length = getHistory().getType().getLength();
  const int64_t heads = std::ssize(getSizes());
  return Rules(*this)
      .require(length >= 2, "an n-gram has at least 2 tokens")
      .require(std::ssize(getMultipliers()) == 2 * length, "needs two words for each of ", length,
               " multipliers")
      .require(std::ssize(getOffsets()) == heads, "needs an offset for each of ", heads, " heads")
      .width("y", getY(), heads * getTable().getType().getColumns())
      .type("the new state", getNewHistory(), getHistory().getType());
}

LogicalResult NgramGateOp::verify() {
  const int64_t all = width_of(getY());
  return Rules(*this)
      .multiple("y", getY(), width_of(getValue()))
      .width("the key", getKey(), all)
      .width("the query", getQuery(), all);
}

LogicalResult NgramConvOp::verify() {
  const int64_t width = width_of(getX());
  const int64_t taps = getWeight().getType().getColumns();
  const int64_t window = getHistory().getType().getWindow();
  return Rules(*this)
      .weight("the weight", getWeight(), width, taps)
      .require(taps > 1 && window > 0 && window % (taps - 1) == 0, taps,
               " taps cannot be spread over a window of ", window)
      .width("the gated value", getGated(), width)
      .width("the streams", getStreams(), width)
      .width("y", getY(), width)
      .type("the new state", getNewHistory(), getHistory().getType());
}

}  // namespace reprise::ir
