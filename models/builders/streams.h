#pragma once

// Qwen4's residual streams, which take the place of one stream and of its norms.

#include "models/builders/model_builder.h"

namespace reprise {

class Decoder;

/// The streams as a pass over the layers leaves them. What a block gives is added by the next norm.
class Streams {
 public:
  using Value = mlir::Value;

  struct Shape {
    int32_t count = 0;
    /// Of one stream.
    int32_t width = 0;
    /// Of the gates by which a block reads them.
    int32_t rank = 0;

    int32_t all() const { return count * width; }
  };

  /// `x` has all streams, or one that stands for each. `addend` may be null.
  Streams(Decoder& decoder, ModelBuilder& builder, Shape shape, Value x, Value addend = {});

  const Shape& shape() const { return shape_; }
  /// As they stood at the last norm.
  Value values() const { return x_; }

  /// `block` reads a mix of the streams, and each gains its output. `name` starts the names of the
  /// weights around it.
  void pass_through(const std::string& name, const std::function<Value(Value)>& block);
  /// The mix that ends the model. With `keeps_values`, those are then in bf16.
  Value finish(const std::string& name, bool keeps_values);

  /// The norm of each stream, with the weight of that name.
  Value normed(const std::string& name, std::optional<ir::Encoding> values = ir::Encoding::kF32);
  /// The same of other rows that are cut like them.
  Value norm_of(const std::string& name, Value rows) const;
  /// After `normed`.
  void replace(Value values) { x_ = values; }

 private:
  ir::StreamNormOp make_norm(const std::string& name, Value x, mlir::ValueRange added,
                             std::optional<ir::Encoding> sum) const;
  Value mix(const std::string& name, Value normed) const;

  Decoder& decoder_;
  ModelBuilder& builder_;
  Shape shape_;
  Value x_;
  /// What has yet to be added: nothing, a block's output, or that and its gates.
  llvm::SmallVector<Value, 2> added_;
};

}  // namespace reprise
