// Attention over rotated keys needs its queries in the same basis. Where no `rope_append` has
// turned them, a `hadamard` does.

#include "compiler/passes/rewriting.h"

namespace reprise {

// Both kinds of attention take the queries first, and then the keys and values.
bool lacks_query_rotation(mlir::Operation& op) {
  if (!mlir::isa<ir::AttentionOp, ir::SparseAttentionOp>(op)) return false;
  const ir::Encoding keys = mlir::cast<ir::KvType>(op.getOperand(1).getType()).getK();
  return (keys == ir::Encoding::kRotatedInt8 || keys == ir::Encoding::kRotatedQ4) &&
         !mlir::isa_and_present<ir::RopeAppendOp, ir::HadamardOp>(op.getOperand(0).getDefiningOp());
}

void rotate_queries(ir::ModelOp model) {
  for (mlir::Operation& op : *model.getBody()) {
    if (!lacks_query_rotation(op)) continue;
    mlir::OpBuilder builder(&op);
    const mlir::Value q = op.getOperand(0);
    const auto kv = mlir::cast<ir::KvType>(op.getOperand(1).getType());
    op.setOperand(0,
                  ir::HadamardOp::create(builder, op.getLoc(), q.getType(), q, kv.getHeadSize()));
  }
}

}  // namespace reprise
