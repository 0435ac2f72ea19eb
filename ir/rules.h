#pragma once

// What the verifiers of the model level share.

#include <cmath>
#include <cstdint>
#include <initializer_list>

#include "ir/dialect.h"

namespace reprise::ir {

using mlir::LogicalResult;
using EmitError = llvm::function_ref<mlir::InFlightDiagnostic()>;

inline constexpr int64_t kMaxSize = INT32_MAX;

inline LogicalResult verify_sizes(EmitError error, std::initializer_list<int64_t> sizes) {
  for (const int64_t size : sizes) {
    if (size < 1 || size > kMaxSize) {
      return error() << "a size is " << size << "; it must be from 1 to " << kMaxSize;
    }
  }
  return mlir::success();
}

/// Accepts bf16 and f32, the encodings of rows and vectors.
inline LogicalResult verify_plain(EmitError error, Encoding encoding) {
  if (encoding == Encoding::kBf16 || encoding == Encoding::kF32) return mlir::success();
  return error() << "only " << (is_packed(encoding) ? "matrices" : "keys and values") << " can be "
                 << stringifyEncoding(encoding);
}

inline int64_t width_of(mlir::Value rows) {
  return mlir::cast<RowsType>(rows.getType()).getWidth();
}

/// A chain of rules about one operation, which reports the first that is broken.
class Rules {
 public:
  explicit Rules(mlir::Operation* op) : op_(op) {}
  operator LogicalResult() const { return mlir::success(holds_); }

  template <typename... Parts>
  Rules& require(bool condition, const Parts&... message) {
    if (holds_ && !condition) {
      op_->emitOpError().append(message...);
      holds_ = false;
    }
    return *this;
  }

  Rules& type(const char* name, mlir::Value value, mlir::Type wanted) {
    return require(value.getType() == wanted, name, " is ", value.getType(), "; expected ", wanted);
  }

  /// An absent value passes.
  Rules& width(const char* name, mlir::Value rows, int64_t wanted) {
    if (!rows) return *this;
    return require(width_of(rows) == wanted, name, " has ", width_of(rows), " columns; expected ",
                   wanted);
  }

  /// An absent value passes.
  Rules& weight(const char* name, mlir::Value value, int64_t rows, int64_t columns = 1) {
    if (!value) return *this;
    const auto found = mlir::cast<WeightType>(value.getType());
    return require(found.getRows() == rows && found.getColumns() == columns, name, " is ",
                   found.getRows(), " x ", found.getColumns(), "; expected ", rows, " x ", columns);
  }

  Rules& multiple(const char* name, mlir::Value rows, int64_t unit) {
    return require(width_of(rows) % unit == 0, name, " has ", width_of(rows),
                   " columns; expected a multiple of ", unit);
  }

  Rules& positive(const char* name, const llvm::APFloat& value) {
    return require(value.isFiniteNonZero() && !value.isNegative(), name,
                   " must be positive and finite");
  }

  Rules& norm(mlir::Value weight, int64_t size, const llvm::APFloat& epsilon) {
    return this->weight("the weight", weight, size).positive("epsilon", epsilon);
  }

  template <typename Op>
  Rules& head_norm(Op op) {
    const int64_t head_size = op.getWeight().getType().getRows();
    return norm(op.getWeight(), head_size, op.getEpsilon())
        .multiple("x", op.getX(), head_size)
        .width("y", op.getY(), width_of(op.getX()));
  }

  template <typename Op>
  Rules& gate(Op op) {
    const int64_t wanted = width_of(op.getX());
    return width("the gate", op.getGate(), wanted).width("y", op.getY(), wanted);
  }

  template <typename Op>
  Rules& rotation(Op op, int64_t head_size) {
    const llvm::ArrayRef<float> frequencies = op.getFrequencies();
    const int64_t pairs = std::ssize(frequencies);
    return require(pairs >= 1 && pairs <= head_size / 2, "has ", pairs,
                   " frequencies; expected 1 to ", head_size / 2)
        .require(llvm::all_of(frequencies, [](float value) { return std::isfinite(value); }),
                 "frequencies must be finite")
        .positive("scale", op.getScale());
  }

  template <typename Op>
  Rules& append(Op op) {
    const KvType kv = op.getKv().getType();
    const int64_t wanted = kv.getHeads() * kv.getHeadSize();
    return width("k", op.getK(), wanted)
        .width("v", op.getV(), wanted)
        .type("the new state", op.getNewKv(), kv);
  }

  template <typename Op>
  Rules& attention(Op op) {
    const KvType kv = op.getKv().getType();
    return multiple("q", op.getQ(), kv.getHeads() * kv.getHeadSize())
        .width("the gate", op.getGate(), width_of(op.getQ()))
        .width("y", op.getY(), width_of(op.getQ()))
        .positive("scale", op.getScale())
        .type("the new state", op.getNewKv(), kv);
  }

 private:
  mlir::Operation* op_;
  bool holds_ = true;
};

}  // namespace reprise::ir
