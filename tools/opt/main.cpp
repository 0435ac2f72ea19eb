// Reads the dialect, runs passes on it and prints it.

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

#include "compiler/emit.h"
#include "ir/dialect.h"

int main(int argc, char** argv) {
  using namespace reprise;
  static constexpr ModelPass kCheck = {
      "check-program", "Emit the program and verify it, the arena's overlaps included",
      [](ir::ModelOp model) { emit(model); }};
  for (const ModelPass& pass : pipeline()) mlir::registerPass([&pass] { return make_pass(pass); });
  mlir::registerPass([] { return make_pass(kCheck); });

  mlir::DialectRegistry registry;
  registry.insert<ir::RepriseDialect>();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Reprise IR driver\n", registry));
}
