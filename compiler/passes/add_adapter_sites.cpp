// Follows each product of the model's layers with an `adapt`. It runs once projections are fused,
// so that those with one input share its two launches.

#include "compiler/passes/rewriting.h"

namespace reprise {
namespace {

// The drafter's layer goes without, which can cost a draft and cannot change a token.
bool is_of_a_layer(mlir::Value part) {
  if (auto taken = part.getDefiningOp<ir::TakeRowsOp>()) part = taken.getTensor();
  const llvm::StringRef name = part.getDefiningOp<ir::TensorOp>().getName();
  return name.starts_with("model.") && name.contains(".layers.");
}

}  // namespace

void add_adapter_sites(ir::ModelOp model) {
  if (!model->hasAttr(ir::kTakesAdaptersAttribute)) return;
  int32_t site = 0;
  for (ir::LinearOp product : all_of_kind<ir::LinearOp>(model)) {
    auto weight = product.getWeight().getDefiningOp<ir::WeightOp>();
    if (!weight || !llvm::all_of(weight.getParts(), is_of_a_layer)) continue;
    mlir::OpBuilder builder(product->getNextNode());
    auto adapted = ir::AdaptOp::create(builder, product.getLoc(), product.getType(), product.getX(),
                                       weight, product, site++);
    product.getY().replaceAllUsesExcept(adapted.getY(), adapted);
  }
}

}  // namespace reprise
