// Moves each `select` up through the row-wise operations that feed nothing else. In a prefill that
// spares the last layer's output projection and MLP for all rows but the last.

#include "compiler/passes/rewriting.h"

namespace reprise {
namespace {

bool is_only_selected(mlir::Operation* op) {
  return !op->use_empty() && llvm::all_of(op->getUsers(), [](mlir::Operation* user) {
    return mlir::isa<ir::SelectOp>(user) ||
           (mlir::isa<ir::ColumnsOp>(user) && is_only_selected(user));
  });
}

// An `adapt` stays in the trunk, and `select` copies only whole vectors of what it gives.
bool is_narrow_and_adapted(mlir::Value rows) {
  auto view = rows.getDefiningOp<ir::ColumnsOp>();
  const mlir::Value whole = view ? view->getOperand(0) : rows;
  return whole.getDefiningOp<ir::AdaptOp>() &&
         mlir::cast<ir::RowsType>(rows.getType()).getWidth() % 8 != 0;
}

mlir::Value selected(mlir::OpBuilder& builder, mlir::Value rows, ir::RowsType type) {
  for (mlir::Operation* user : rows.getUsers()) {
    if (!mlir::isa<ir::SelectOp>(user)) continue;
    if (!user->isBeforeInBlock(&*builder.getInsertionPoint())) {
      user->moveBefore(&*builder.getInsertionPoint());
    }
    return user->getResult(0);
  }
  return ir::SelectOp::create(builder, rows.getLoc(), type.with(ir::RowSet::kRead), rows);
}

void move_to_head(mlir::Operation& op) {
  // A view moves only with its source, since selecting a few columns is cheaper than all.
  for (mlir::Operation* user : llvm::to_vector(op.getUsers())) {
    if (mlir::isa<ir::ColumnsOp>(user)) move_to_head(*user);
  }
  mlir::OpBuilder builder(&op);
  for (mlir::OpOperand& operand : op.getOpOperands()) {
    if (auto type = mlir::dyn_cast<ir::RowsType>(operand.get().getType())) {
      operand.set(selected(builder, operand.get(), type));
    }
  }
  for (mlir::OpResult result : op.getResults()) {
    result.setType(mlir::cast<ir::RowsType>(result.getType()).with(ir::RowSet::kRead));
    for (mlir::Operation* select : llvm::to_vector(result.getUsers())) {
      select->getResult(0).replaceAllUsesWith(result);
      select->erase();
    }
  }
}

}  // namespace

void drop_unread_rows(ir::ModelOp model) {
  for (mlir::Operation* op = &model.getBody()->back(); op != nullptr; op = op->getPrevNode()) {
    if (op->hasTrait<ir::RowWise>() && is_only_selected(op) &&
        llvm::none_of(op->getOperands(), is_narrow_and_adapted))
      move_to_head(*op);
  }
}

}  // namespace reprise
