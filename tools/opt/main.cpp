// Reads the dialect, runs passes on it and prints it.

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

#include "compiler/emit.h"
#include "ir/plan_ops.h"

int main(int argc, char** argv) {
  using namespace reprise;
  const auto add = [](const auto& pass) { mlir::registerPass([pass] { return make_pass(pass); }); };
  llvm::for_each(model_passes(), add);
  llvm::for_each(plan_passes(), add);
  add(PassEntry<ir::ModelOp>{"check-program",
                             "Emit the program and verify it, the arena's overlaps included",
                             [](ir::ModelOp model) {
                               if (!model->getParentOfType<ir::ModelOp>()) emit(model, {});
                             }});

  mlir::DialectRegistry registry;
  registry.insert<ir::RepriseDialect>();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Reprise IR driver\n", registry));
}
