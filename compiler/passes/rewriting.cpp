#include "compiler/passes/rewriting.h"

namespace reprise {
namespace {

ir::WeightType type_of(mlir::Value weight) { return mlir::cast<ir::WeightType>(weight.getType()); }

void hoist(mlir::Value tensor, mlir::Operation* place) {
  mlir::Operation* op = tensor.getDefiningOp();
  if (op->isBeforeInBlock(place)) return;
  for (const mlir::Value operand : op->getOperands()) hoist(operand, place);
  op->moveBefore(place);
}

}  // namespace

bool can_join(mlir::Value a, mlir::Value b) {
  return a.getDefiningOp<ir::WeightOp>() && b.getDefiningOp<ir::WeightOp>() &&
         type_of(a).getKind() != ir::WeightKind::kGated &&
         type_of(a).getKind() == type_of(b).getKind() &&
         type_of(a).getColumns() == type_of(b).getColumns() &&
         type_of(a).getEncoding() == type_of(b).getEncoding();
}

mlir::Value join_weights(mlir::OpBuilder& builder, llvm::ArrayRef<mlir::Value> weights,
                         ir::WeightKind kind) {
  llvm::SmallVector<mlir::Value> parts;
  int64_t rows = 0;
  for (const mlir::Value weight : weights) {
    llvm::append_range(parts, weight.getDefiningOp<ir::WeightOp>().getParts());
    rows += type_of(weight).getRows();
  }
  for (const mlir::Value part : parts) hoist(part, &*builder.getInsertionPoint());
  const ir::WeightType first = type_of(weights.front());
  const auto type = ir::WeightType::get(builder.getContext(), kind, rows, first.getColumns(),
                                        first.getEncoding());
  return ir::WeightOp::create(builder, weights.front().getLoc(), type, parts);
}

void erase_unused(ir::ModelOp model) {
  for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(*model.getBody()))) {
    if (mlir::isOpTriviallyDead(&op)) op.erase();
  }
}

}  // namespace reprise
