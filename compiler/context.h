#pragma once

#include <string>

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Diagnostics.h"

namespace reprise {

/// A context with the dialect, and an empty module. A context never frees its attributes, so each
/// compilation has its own.
struct Context {
  Context();

  std::string print() const;

  mlir::MLIRContext mlir{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module;
};

/// Keeps the first diagnostic while it lives, since no exception may pass through MLIR.
class FirstDiagnostic {
 public:
  explicit FirstDiagnostic(mlir::MLIRContext& context);

  /// Throws it as an Error, with its place if it has one.
  [[noreturn]] void raise() const;

 private:
  std::string message_;
  mlir::ScopedDiagnosticHandler handler_;
};

}  // namespace reprise
