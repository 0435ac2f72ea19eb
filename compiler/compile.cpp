#include "compiler/compile.h"

#include <algorithm>

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

#include "compiler/emit.h"
#include "kernels/support/format.h"
#include "models/builders/architectures.h"

namespace reprise {
namespace {

constexpr std::string_view kImport = "import";

/// A model on its way through the pipeline.
class Compilation {
 public:
  Compilation(const CompileOptions& options, std::string_view last_stage) {
    context_.loadDialect<ir::RepriseDialect>();
    context_.printOpOnDiagnostic(false);
    module_ = mlir::ModuleOp::create(mlir::UnknownLoc::get(&context_));
    std::optional<CheckpointTensors> checkpoint;
    if (!options.random_weights) checkpoint.emplace(options.folder);
    ModelBuilder builder(*module_, checkpoint ? &*checkpoint : nullptr, options.fingerprints);
    build_model(options.folder, builder);
    model().setSource(options.source);
    run_passes(last_stage);
  }

  ir::ModelOp model() { return mlir::cast<ir::ModelOp>(module_->getBody()->front()); }

  std::string print() {
    std::string printed;
    llvm::raw_string_ostream stream(printed);
    module_->print(stream);
    return printed;
  }

 private:
  void run_passes(std::string_view last_stage) {
    mlir::PassManager passes(&context_, ir::ModelOp::getOperationName());
    std::string_view reached = kImport;
    for (const ModelPass& pass : pipeline()) {
      if (reached == last_stage) break;
      passes.addPass(make_pass(pass));
      reached = pass.name;
    }
    std::string first_error;
    const mlir::ScopedDiagnosticHandler handler(&context_, [&](const mlir::Diagnostic& diagnostic) {
      if (first_error.empty()) first_error = diagnostic.str();
    });
    if (failed(mlir::verify(model())) || failed(passes.run(model()))) {
      fail("the model cannot be compiled: {}", first_error);
    }
  }

  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module_;
};

}  // namespace

std::span<const std::string_view> ir_stages() {
  static const std::vector<std::string_view> kStages = [] {
    std::vector stages{kImport};
    for (const ModelPass& pass : pipeline()) stages.push_back(pass.name);
    return stages;
  }();
  return kStages;
}

Program compile(const CompileOptions& options) {
  return emit(Compilation(options, ir_stages().back()).model());
}

std::string compile_to_ir(const CompileOptions& options, std::string_view stage) {
  if (std::ranges::count(ir_stages(), stage) == 0) fail("there is no stage '{}'", stage);
  return Compilation(options, stage).print();
}

}  // namespace reprise
