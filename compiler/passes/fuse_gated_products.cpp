#include "compiler/passes/rewriting.h"

namespace reprise {

void fuse_gated_products(ir::ModelOp model) {
  // An adapter adds to gate and up before they meet.
  if (model->hasAttr(ir::kTakesAdaptersAttribute)) return;
  for (ir::SiluGateOp silu : all_of_kind<ir::SiluGateOp>(model)) {
    auto gate = sole_producer<ir::LinearOp>(silu.getGate());
    auto up = sole_producer<ir::LinearOp>(silu.getX());
    if (!gate || !up || gate.getX() != up.getX() || gate.getBias() || up.getBias() ||
        !can_gate(gate.getWeight(), up.getWeight())) {
      continue;
    }
    mlir::OpBuilder builder(silu);
    const mlir::Value weight =
        join_weights(builder, {gate.getWeight(), up.getWeight()}, ir::WeightKind::kGated);
    auto fused =
        ir::LinearOp::create(builder, gate.getLoc(), silu.getType(), up.getX(), weight, nullptr);
    silu.replaceAllUsesWith(fused.getY());
  }
  erase_unused(model);
}

}  // namespace reprise
