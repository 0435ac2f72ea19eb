// What makes an operation meaningful. What the kernels can run is the legality check's business.

#include <cmath>

#include "ir/dialect.h"

namespace reprise::ir {
namespace {

using mlir::LogicalResult;
using EmitError = llvm::function_ref<mlir::InFlightDiagnostic()>;

constexpr int64_t kMaxSize = INT32_MAX;

LogicalResult verify_sizes(EmitError error, std::initializer_list<int64_t> sizes) {
  for (const int64_t size : sizes) {
    if (size < 1 || size > kMaxSize) {
      return error() << "a size is " << size << "; it must be from 1 to " << kMaxSize;
    }
  }
  return mlir::success();
}

LogicalResult verify_gdn_heads(EmitError error, int64_t key_heads, int64_t value_heads) {
  if (failed(verify_sizes(error, {key_heads, value_heads}))) return mlir::failure();
  if (value_heads % key_heads == 0) return mlir::success();
  return error() << value_heads << " value heads are no multiple of " << key_heads << " key heads";
}

template <typename State>
int64_t qkv_width(State state) {
  return (2 * state.getKeyHeads() + state.getValueHeads()) * kGdnHeadSize;
}

int64_t width_of(mlir::Value rows) { return mlir::cast<RowsType>(rows.getType()).getWidth(); }

mlir::ShapedType shape_of(mlir::Value tensor) {
  return mlir::cast<mlir::ShapedType>(tensor.getType());
}

/// The elements in one row of a tensor, or kMaxSize + 1 if there are more.
int64_t columns_of(mlir::Value tensor) {
  int64_t columns = 1;
  for (const int64_t size : shape_of(tensor).getShape().drop_front()) {
    columns = std::min(columns * std::min(size, kMaxSize + 1), kMaxSize + 1);
  }
  return columns;
}

/// A chain of rules about one operation, which reports the first that is broken.
class Rules {
 public:
  explicit Rules(mlir::Operation* op) : op_(op) {}
  operator LogicalResult() const { return mlir::success(holds_); }

  template <typename... Parts>
  Rules& require(bool condition, const Parts&... message) {
    if (holds_ && !condition) {
      op_->emitOpError().append(message...);
      holds_ = false;
    }
    return *this;
  }

  Rules& type(const char* name, mlir::Value value, mlir::Type wanted) {
    return require(value.getType() == wanted, name, " is ", value.getType(), "; expected ", wanted);
  }

  /// An absent value passes.
  Rules& width(const char* name, mlir::Value rows, int64_t wanted) {
    if (!rows) return *this;
    return require(width_of(rows) == wanted, name, " has ", width_of(rows), " columns; expected ",
                   wanted);
  }

  /// An absent value passes.
  Rules& weight(const char* name, mlir::Value value, int64_t rows, int64_t columns = 1) {
    if (!value) return *this;
    const auto found = mlir::cast<WeightType>(value.getType());
    return require(found.getRows() == rows && found.getColumns() == columns, name, " is ",
                   found.getRows(), " x ", found.getColumns(), "; expected ", rows, " x ", columns);
  }

  Rules& multiple(const char* name, mlir::Value rows, int64_t unit) {
    return require(width_of(rows) % unit == 0, name, " has ", width_of(rows),
                   " columns; expected a multiple of ", unit);
  }

  Rules& positive(const char* name, const llvm::APFloat& value) {
    return require(value.isFiniteNonZero() && !value.isNegative(), name,
                   " must be positive and finite");
  }

  Rules& norm(mlir::Value weight, int64_t size, const llvm::APFloat& epsilon) {
    return this->weight("the weight", weight, size).positive("epsilon", epsilon);
  }

  template <typename Op>
  Rules& head_norm(Op op) {
    const int64_t head_size = op.getWeight().getType().getRows();
    return norm(op.getWeight(), head_size, op.getEpsilon())
        .multiple("x", op.getX(), head_size)
        .width("y", op.getY(), width_of(op.getX()));
  }

  template <typename Op>
  Rules& gate(Op op) {
    const int64_t wanted = width_of(op.getX());
    return width("the gate", op.getGate(), wanted).width("y", op.getY(), wanted);
  }

  template <typename Op>
  Rules& rotation(Op op, int64_t head_size) {
    const llvm::ArrayRef<float> frequencies = op.getFrequencies();
    const int64_t pairs = std::ssize(frequencies);
    return require(pairs >= 1 && pairs <= head_size / 2, "has ", pairs,
                   " frequencies; expected 1 to ", head_size / 2)
        .require(llvm::all_of(frequencies, [](float value) { return std::isfinite(value); }),
                 "frequencies must be finite")
        .positive("scale", op.getScale());
  }

  template <typename Op>
  Rules& append(Op op) {
    const KvType kv = op.getKv().getType();
    const int64_t wanted = kv.getHeads() * kv.getHeadSize();
    return width("k", op.getK(), wanted)
        .width("v", op.getV(), wanted)
        .type("the new state", op.getNewKv(), kv);
  }

 private:
  mlir::Operation* op_;
  bool holds_ = true;
};

LogicalResult verify_used_once(mlir::ValueRange values) {
  for (const mlir::Value value : values) {
    if (is_state(value.getType()) && !value.hasOneUse()) {
      return mlir::emitError(value.getLoc())
             << "a state is used " << value.getNumUses() << " times; it must be used once";
    }
  }
  return mlir::success();
}

LogicalResult verify_plain(EmitError error, Encoding encoding) {
  if (encoding == Encoding::kBf16 || encoding == Encoding::kF32) return mlir::success();
  return error() << "only " << (is_packed(encoding) ? "matrices" : "keys and values") << " can be "
                 << stringifyEncoding(encoding);
}

LogicalResult verify_weight_encoding(EmitError error, WeightKind kind, int64_t columns,
                                     Encoding encoding) {
  if (kind == WeightKind::kVector || !is_packed(encoding)) return verify_plain(error, encoding);
  const llvm::StringRef name = stringifyEncoding(encoding);
  const int64_t block = name.ends_with("_k") || encoding == Encoding::kIq4Xs ? 256 : 32;
  if (columns % block == 0) return mlir::success();
  return error() << "a matrix has " << columns << " columns; " << name << " needs a multiple of "
                 << block;
}

}  // namespace

LogicalResult RowsType::verify(EmitError error, RowSet, int64_t width, Encoding encoding) {
  if (mlir::failed(verify_plain(error, encoding))) return mlir::failure();
  return verify_sizes(error, {width});
}

LogicalResult WeightType::verify(EmitError error, WeightKind kind, int64_t rows, int64_t columns,
                                 Encoding encoding, std::optional<Encoding> up_encoding) {
  if (up_encoding && (kind != WeightKind::kGated || up_encoding == encoding))
    return error() << "only a gated matrix whose halves differ has a second encoding";
  for (const Encoding half : {encoding, up_encoding.value_or(encoding)}) {
    if (mlir::failed(verify_weight_encoding(error, kind, columns, half))) return mlir::failure();
  }
  if (kind == WeightKind::kGated && rows % 2 != 0) {
    return error() << "a gated matrix has " << rows << " rows; it needs two equal halves";
  }
  return verify_sizes(error, {rows, columns});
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

LogicalResult TensorOp::verify() {
  if (shape_of(getTensor()).getRank() == 0) return emitOpError("needs a dimension of rows");
  if (getPacked() && !is_packed(symbolizeEncoding(*getPacked()).value_or(Encoding::kBf16)))
    return emitOpError("packed must name a packed encoding");
  const llvm::ArrayRef<float> range = getRandom().value_or(llvm::ArrayRef<float>());
  return Rules(*this).require(!getRandom() || (range.size() == 2 && range[0] <= range[1] &&
                                               std::isfinite(range[1] - range[0])),
                              "random must be a finite range, low then high");
}

LogicalResult TakeRowsOp::verify() {
  if (!getTensor().getDefiningOp<TensorOp>()) return emitOpError("needs a reprise.tensor");
  const mlir::ShapedType from = shape_of(getTensor());
  const mlir::ShapedType to = shape_of(getTaken());
  if (to.getRank() == 0 || to.getShape().drop_front() != from.getShape().drop_front() ||
      to.getElementType() != from.getElementType()) {
    return emitOpError("may change only the number of rows");
  }
  const int64_t rows = std::min(to.getDimSize(0), kMaxSize);
  const int64_t end = getFirst() + (rows / getRun() - 1) * getStride() + getRun();
  return Rules(*this)
      .require(rows > 0 && rows % getRun() == 0, rows, " rows are no whole runs of ", getRun())
      .require(getRun() <= getStride(), "runs of ", getRun(), " overlap at stride ", getStride())
      .require(end <= from.getDimSize(0), "ends at row ", end, " of ", from.getDimSize(0));
}

LogicalResult WeightOp::verify() {
  const WeightType type = getWeight().getType();
  Rules rules(*this);
  int64_t rows = 0;
  for (const mlir::Value part : getParts()) {
    if (!mlir::isa_and_present<TensorOp, TakeRowsOp>(part.getDefiningOp())) {
      return emitOpError("parts must come from reprise.tensor or reprise.take_rows");
    }
    rules.require(columns_of(part) == type.getColumns(), "a part has ", columns_of(part),
                  " columns; expected ", type.getColumns());
    rows += std::min(shape_of(part).getDimSize(0), kMaxSize + 1);
  }
  return rules.require(rows == type.getRows(), "the parts have ", rows, " rows; expected ",
                       type.getRows());
}

LogicalResult EmbedOp::verify() {
  return Rules(*this).width("y", getY(), getTable().getType().getColumns());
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

LogicalResult AttentionOp::verify() {
  const KvType kv = getKv().getType();
  return Rules(*this)
      .multiple("q", getQ(), kv.getHeads() * kv.getHeadSize())
      .width("the gate", getGate(), width_of(getQ()))
      .width("y", getY(), width_of(getQ()))
      .positive("scale", getScale())
      .type("the new state", getNewKv(), kv);
}

LogicalResult PreviousHiddenOp::verify() {
  return Rules(*this).width("x", getX(), width_of(getY()));
}

LogicalResult JoinOp::verify() {
  return Rules(*this).width("y", getY(), width_of(getLeft()) + width_of(getRight()));
}

}  // namespace reprise::ir
