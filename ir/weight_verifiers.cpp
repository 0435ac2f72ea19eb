// What makes a tensor or a weight meaningful.

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "ir/rules.h"

namespace reprise::ir {
namespace {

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

/// The columns in a block of a packed encoding, and 0 for any other.
int64_t block_columns(Encoding encoding) {
  constexpr std::pair<Encoding, int64_t> kBlocks[] = {
#define REPRISE_ENCODING(symbol, name, id, gguf, decoder, columns, ...) {Encoding::symbol, columns},
#include "kernels/codecs/encodings.def"
  };
  for (const auto& [packed, columns] : kBlocks) {
    if (packed == encoding) return columns;
  }
  return 0;
}

LogicalResult verify_weight_encoding(EmitError error, WeightKind kind, int64_t columns,
                                     Encoding encoding) {
  if (kind == WeightKind::kVector || !is_packed(encoding)) return verify_plain(error, encoding);
  if (columns % block_columns(encoding) == 0) return mlir::success();
  return error() << "a matrix has " << columns << " columns; " << stringifyEncoding(encoding)
                 << " needs a multiple of " << block_columns(encoding);
}

/// Whether the order permutes `count` rows or columns among themselves. An absent one does.
bool covers(InterleaveAttr order, int64_t count) {
  if (!order) return true;
  const int64_t run = order.getRun();
  if (run < 1 || order.getGroups() < 1 || order.getMembers() < 1) return false;
  const int64_t rest = count - order.getFirst();
  return order.getFirst() >= 0 && order.getFirst() % run == 0 && rest > 0 && rest % run == 0 &&
         rest / run % (int64_t{order.getGroups()} * order.getMembers()) == 0;
}

/// The operands of `op` must fill `groups` weights of that type.
LogicalResult verify_parts(mlir::Operation* op, WeightType type, int64_t groups) {
  Rules rules(op);
  int64_t rows = 0;
  for (const mlir::Value part : op->getOperands()) {
    if (!mlir::isa_and_present<TensorOp, TakeRowsOp>(part.getDefiningOp())) {
      return op->emitOpError("parts must come from reprise.tensor or reprise.take_rows");
    }
    rules.require(columns_of(part) == type.getColumns(), "a part has ", columns_of(part),
                  " columns; expected ", type.getColumns());
    rows += std::min(shape_of(part).getDimSize(0), kMaxSize + 1);
  }
  return rules.require(rows == groups * type.getRows(), "the parts have ", rows, " rows; expected ",
                       groups * type.getRows());
}

}  // namespace

bool is_packed(Encoding encoding) { return block_columns(encoding) != 0; }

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

LogicalResult GroupsType::verify(EmitError error, int64_t count, WeightType group) {
  if (group.getKind() == WeightKind::kVector || group.getKind() == WeightKind::kTable)
    return error() << "only matrices can be grouped";
  return verify_sizes(error, {count});
}

LogicalResult TensorOp::verify() {
  if (shape_of(getTensor()).getRank() == 0) return emitOpError("needs a dimension of rows");
  if (getPacked() && !is_packed(symbolizeEncoding(*getPacked()).value_or(Encoding::kBf16)))
    return emitOpError("packed must name a packed encoding");
  const llvm::ArrayRef<float> range = getRandom().value_or(llvm::ArrayRef<float>());
  Rules rules(*this);
  if (const RecipeAttr recipe = getRecipeAttr()) {
    const int64_t rows = shape_of(getTensor()).getDimSize(0);
    const int64_t columns = columns_of(getTensor());
    rules.require(covers(recipe.getRows(), rows), "the recipe's order does not fit ", rows, " rows")
        .require(covers(recipe.getColumns(), columns), "the recipe's order does not fit ", columns,
                 " columns");
    if (const QuantisationAttr codes = recipe.getQuantisation()) {
      rules.require(shape_of(getTensor()).getRank() == 2, "only a matrix can be quantised")
          .require(codes.getBits() == 4 || codes.getBits() == 8, "a code has 4 or 8 bits")
          .require(codes.getGroupRows() > 0 && codes.getGroupColumns() > 0,
                   "a group has at least one row and one column");
    }
  }
  return rules.require(!getRandom() || (range.size() == 2 && range[0] <= range[1] &&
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

LogicalResult WeightOp::verify() { return verify_parts(*this, getType(), 1); }

LogicalResult WeightGroupsOp::verify() {
  return verify_parts(*this, getType().getGroup(), getType().getCount());
}

LogicalResult TakeGroupOp::verify() {
  const GroupsType groups = getGroups().getType();
  return Rules(*this)
      .require(getIndex() < groups.getCount(), "takes group ", getIndex(), " of ",
               groups.getCount())
      .type("the weight", getWeight(), groups.getGroup());
}

}  // namespace reprise::ir
