#include "compiler/passes/rewriting.h"

namespace reprise {

void fuse_residual_norms(ir::ModelOp model) {
  for (ir::RmsNormOp norm : all_of_kind<ir::RmsNormOp>(model)) {
    auto add = norm.getX().getDefiningOp<ir::AddOp>();
    const auto comes_earlier = [&](mlir::Operation* user) { return user->isBeforeInBlock(norm); };
    if (!add || llvm::any_of(add->getUsers(), comes_earlier)) continue;

    mlir::OpBuilder builder(norm);
    const mlir::Type sum_type = add->hasOneUse() ? mlir::Type() : add.getType();
    auto fused = ir::AddNormOp::create(builder, norm.getLoc(), norm.getType(), sum_type, add.getX(),
                                       add.getAddend(), norm.getWeight(), norm.getOffsetAttr(),
                                       norm.getEpsilonAttr());
    norm.replaceAllUsesWith(fused.getY());
    norm.erase();
    if (sum_type) add.replaceAllUsesWith(fused.getSum());
    add.erase();
  }
}

}  // namespace reprise
