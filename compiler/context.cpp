#include "compiler/context.h"

#include "ir/dialect.h"
#include "kernels/support/format.h"

namespace reprise {
namespace {

std::string place_of(mlir::Location location) {
  if (const auto in_file = mlir::dyn_cast<mlir::FileLineColLoc>(location)) {
    return text("{}:{}:{}: ", in_file.getFilename().str(), in_file.getLine(), in_file.getColumn());
  }
  const auto named = mlir::dyn_cast<mlir::NameLoc>(location);
  return named ? text("near {}: ", named.getName().str()) : "";
}

}  // namespace

Context::Context() {
  mlir.loadDialect<ir::RepriseDialect>();
  mlir.printOpOnDiagnostic(false);
  module = mlir::ModuleOp::create(mlir::UnknownLoc::get(&mlir));
}

std::string Context::print() const {
  std::string printed;
  llvm::raw_string_ostream stream(printed);
  module.get().print(stream);
  return printed;
}

FirstDiagnostic::FirstDiagnostic(mlir::MLIRContext& context)
    : handler_(&context, [this](const mlir::Diagnostic& diagnostic) {
        if (message_.empty()) message_ = place_of(diagnostic.getLocation()) + diagnostic.str();
      }) {}

void FirstDiagnostic::raise() const { throw Error(message_); }

}  // namespace reprise
