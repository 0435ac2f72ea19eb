// What makes an operation meaningful. What the kernels can run is the legality check's business.

#include "ir/rules.h"

namespace reprise::ir {
namespace {

LogicalResult verify_gdn_heads(EmitError error, int64_t key_heads, int64_t value_heads) {
  if (failed(verify_sizes(error, {key_heads, value_heads}))) return mlir::failure();
  if (value_heads % key_heads == 0) return mlir::success();
  return error() << value_heads << " value heads are no multiple of " << key_heads << " key heads";
}

template <typename State>
int64_t qkv_width(State state) {
  return (2 * state.getKeyHeads() + state.getValueHeads()) * kGdnHeadSize;
}

LogicalResult verify_used_once(mlir::ValueRange values) {
  for (const mlir::Value value : values) {
    if (is_state(value.getType()) && !value.hasOneUse()) {
      return mlir::emitError(value.getLoc())
             << "a state is used " << value.getNumUses() << " times; it must be used once";
    }
  }
  return mlir::success();
}

}  // namespace

LogicalResult RowsType::verify(EmitError error, RowSet, int64_t width, Encoding encoding) {
  if (mlir::failed(verify_plain(error, encoding))) return mlir::failure();
  return verify_sizes(error, {width});
}

LogicalResult ConvHistoryType::verify(EmitError error, int64_t key_heads, int64_t value_heads) {
  return verify_gdn_heads(error, key_heads, value_heads);
}

LogicalResult ScanStateType::verify(EmitError error, int64_t key_heads, int64_t value_heads) {
  return verify_gdn_heads(error, key_heads, value_heads);
}

LogicalResult KvType::verify(EmitError error, int64_t heads, int64_t head_size, Encoding k,
                             Encoding v) {
  if (k == Encoding::kF32 || v == Encoding::kF32) return error() << "keys and values cannot be f32";
  if (is_packed(k) || is_packed(v)) return verify_plain(error, is_packed(k) ? k : v);
  return verify_sizes(error, {heads, head_size});
}

LogicalResult verify_row_wise(mlir::Operation* op) {
  llvm::SmallVector<mlir::Type> types(op->getOperandTypes());
  llvm::append_range(types, op->getResultTypes());
  llvm::SmallVector<RowSet> sets;
  for (const mlir::Type type : types) {
    if (auto rows = mlir::dyn_cast<RowsType>(type)) sets.push_back(rows.getSet());
  }
  return Rules(op).require(llvm::all_equal(sets), "mixes step rows and read rows");
}

LogicalResult ModelOp::verifyRegions() {
  if (!mlir::isa<ReturnOp>(getBody()->back())) return emitOpError("must end in reprise.return");
  if (failed(verify_used_once(getBody()->getArguments()))) return mlir::failure();
  const bool is_drafter = mlir::isa_and_present<ModelOp>((*this)->getParentOp());
  if (llvm::range_size(getBody()->getOps<ModelOp>()) > (is_drafter ? 0U : 1U))
    return emitOpError("can have one drafter, which can have none");
  for (mlir::Operation& op : *getBody()) {
    if (failed(verify_used_once(op.getResults()))) return mlir::failure();
  }
  return mlir::success();
}

LogicalResult EmbedOp::verify() {
  return Rules(*this).width("y", getY(), getTable().getType().getColumns());
}

LogicalResult InputOp::verify() {
  return Rules(*this).require(!getPerRun() || !getType().isRead(),
                              "an input for each run has step rows");
}

LogicalResult HadamardOp::verify() {
  return Rules(*this)
      .require(llvm::isPowerOf2_32(getHeadSize()), "head_size must be a power of two")
      .multiple("x", getX(), getHeadSize())
      .width("y", getY(), width_of(getX()));
}

LogicalResult ColumnsOp::verify() {
  const int64_t end = getFirst() + width_of(getY());
  return Rules(*this)
      .type("y", getY(), getX().getType().withWidth(width_of(getY())))
      .require(end <= width_of(getX()), "ends at column ", end, " of ", width_of(getX()));
}

LogicalResult SelectOp::verify() {
  return Rules(*this).type("y", getY(), getX().getType().with(RowSet::kRead));
}

LogicalResult AddOp::verify() {
  const int64_t width = width_of(getX());
  return Rules(*this).width("the addend", getAddend(), width).width("the sum", getSum(), width);
}

LogicalResult AddConstantOp::verify() {
  const int64_t width = std::ssize(getValues());
  return Rules(*this).width("x", getX(), width).width("the sum", getSum(), width);
}

LogicalResult AdaptOp::verify() {
  return Rules(*this)
      .weight("the weight", getWeight(), width_of(getProduct()), width_of(getX()))
      .type("y", getY(), getProduct().getType());
}

LogicalResult RmsNormOp::verify() {
  const int64_t width = width_of(getX());
  return Rules(*this).norm(getWeight(), width, getEpsilon()).width("y", getY(), width);
}

LogicalResult AddNormOp::verify() {
  const int64_t width = width_of(getX());
  return Rules(*this)
      .width("the addend", getAddend(), width)
      .norm(getWeight(), width, getEpsilon())
      .width("y", getY(), width)
      .width("the sum", getSum(), width);
}

LogicalResult HeadNormOp::verify() { return Rules(*this).head_norm(*this); }
LogicalResult GatedNormOp::verify() { return Rules(*this).head_norm(*this).gate(*this); }
LogicalResult SiluGateOp::verify() { return Rules(*this).gate(*this); }
LogicalResult SigmoidGateOp::verify() { return Rules(*this).gate(*this); }

LogicalResult LinearOp::verify() {
  const WeightType matrix = getWeight().getType();
  const bool gated = matrix.getKind() == WeightKind::kGated;
  return Rules(*this)
      .width("x", getX(), matrix.getColumns())
      .width("y", getY(), matrix.getRows() / (gated ? 2 : 1))
      .require(!gated || !getBias(), "a gated matrix takes no bias")
      .require(!gated || getY().getType().getEncoding() == Encoding::kBf16,
               "a gated matrix gives bf16")
      .weight("the bias", getBias(), matrix.getRows());
}

LogicalResult ScaleOp::verify() {
  return Rules(*this)
      .type("y", getY(), getX().getType())
      .require(getFactor().isFinite(), "factor must be finite");
}

LogicalResult GdnConvOp::verify() {
  const int64_t width = qkv_width(getHistory().getType());
  return Rules(*this)
      .width("x", getX(), width)
      .weight("the weight", getWeight(), width, kGdnConvTaps)
      .width("y", getY(), width)
      .type("the new state", getNewHistory(), getHistory().getType());
}

LogicalResult GdnScanOp::verify() {
  const ScanStateType scan = getState().getType();
  const int64_t heads = scan.getValueHeads();
  return Rules(*this)
      .width("qkv", getQkv(), qkv_width(scan))
      .width("a", getA(), heads)
      .width("b", getB(), heads)
      .weight("a_log", getALog(), heads)
      .weight("dt_bias", getDtBias(), heads)
      .width("y", getY(), heads * kGdnHeadSize)
      .type("the new state", getNewState(), scan);
}

LogicalResult RopeOp::verify() {
  return Rules(*this)
      .multiple("x", getX(), getHeadSize())
      .rotation(*this, getHeadSize())
      .width("y", getY(), width_of(getX()));
}

LogicalResult KvAppendOp::verify() { return Rules(*this).append(*this); }

LogicalResult RopeAppendOp::verify() {
  const int64_t head_size = getKv().getType().getHeadSize();
  Rules rules(*this);
  rules.require(getNorms().empty() || getNorms().size() == 2, "needs both norms or neither");
  for (const mlir::Value weight : getNorms()) rules.norm(weight, head_size, getEpsilon());
  return rules.append(*this)
      .multiple("q", getQ(), width_of(getK()))
      .rotation(*this, head_size)
      .width("the rotated q", getRotatedQ(), width_of(getQ()));
}

LogicalResult AttentionOp::verify() { return Rules(*this).attention(*this); }

LogicalResult PreviousHiddenOp::verify() {
  return Rules(*this).width("x", getX(), width_of(getY()));
}

LogicalResult JoinOp::verify() {
  return Rules(*this).width("y", getY(), width_of(getLeft()) + width_of(getRight()));
}

}  // namespace reprise::ir
