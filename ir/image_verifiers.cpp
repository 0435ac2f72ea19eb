// What makes the operations of a vision tower meaningful.

#include "ir/rules.h"

namespace reprise::ir {

LogicalResult PatchesOp::verify() {
  if (getSide() > INT16_MAX) return emitOpError("has patches that are too large");
  const auto is_positive = [](float value) { return value > 0; };
  return Rules(*this)
      .require(getMeans().size() == 3 && getDeviations().size() == 3,
               "needs a mean and a deviation for each of 3 colours")
      .require(llvm::all_of(getDeviations(), is_positive), "deviations must be positive")
      .require(getLeastPixels() <= getMostPixels(), "least_pixels is above most_pixels")
      .width("y", getY(), int64_t{3} * getFrames() * getSide() * getSide());
}

LogicalResult AddPositionsOp::verify() {
  return Rules(*this)
      .weight("the table", getTable(), int64_t{getSide()} * getSide(), width_of(getX()))
      .width("the sum", getSum(), width_of(getX()));
}

LogicalResult LayerNormOp::verify() {
  const int64_t width = width_of(getX());
  return Rules(*this)
      .norm(getWeight(), width, getEpsilon())
      .weight("the bias", getBias(), width)
      .width("y", getY(), width);
}

LogicalResult GeluOp::verify() {
  return Rules(*this)
      .require(getExact() <= 1, "exact must be 0 or 1")
      .width("y", getY(), width_of(getX()));
}

LogicalResult PatchRopeOp::verify() {
  if (getFrequencies().empty()) return emitOpError("has no frequencies");
  return Rules(*this)
      .multiple("x", getX(), 3 * 4 * std::ssize(getFrequencies()))
      .width("y", getY(), width_of(getX()));
}

LogicalResult PatchAttentionOp::verify() {
  return Rules(*this)
      .multiple("x", getX(), int64_t{3} * getHeadSize())
      .width("y", getY(), width_of(getX()) / 3);
}

LogicalResult MergePatchesOp::verify() {
  return Rules(*this)
      .require(getType().isRead(), "y must be read rows")
      .width("y", getY(), 4 * width_of(getX()));
}

}  // namespace reprise::ir
