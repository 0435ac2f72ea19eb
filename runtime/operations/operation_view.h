#pragma once

#include <array>
#include <optional>
#include <span>

#include "runtime/program/computation.h"

namespace reprise {

enum class WeightEncoding : uint8_t;

/// What an operation may know of a weight, or of one of its groups.
struct WeightShape {
  /// In the order of rpx::WeightKind.
  enum class Kind : uint8_t { kVector, kMatrix, kGatedMatrix, kTable };

  Kind kind = Kind::kVector;
  uint32_t rows = 0;
  uint32_t columns = 0;
  uint32_t groups = 1;
  /// Of a matrix's first half, and of its second.
  std::array<WeightEncoding, 2> encodings{};
  uint64_t bytes = 0;
};

/// As in "1024 x 2048 q4_k". bf16 is left out.
std::string shape_text(const WeightShape& matrix);

/// An operation in its program, with its operands and attributes by name. It must match its kind's
/// signature.
class OperationView {
 public:
  OperationView(const Computation& computation, std::span<const WeightShape> weights,
                const Stage& stage, const Operation& operation)
      : computation_(computation), weights_(weights), stage_(stage), operation_(operation) {}

  const Stage& stage() const { return stage_; }
  const Operation& operation() const { return operation_; }

  const Operand& operand(std::string_view name) const;
  bool has(std::string_view name) const { return operand(name).kind != Operand::Kind::kAbsent; }
  int32_t width(std::string_view rows) const { return static_cast<int32_t>(operand(rows).width); }
  Element element(std::string_view rows) const {
    return computation_.element_of(stage_, operand(rows));
  }
  const WeightShape& weight(std::string_view name) const { return weights_[operand(name).index]; }

  /// The last operation before this one that wrote the buffer of those rows, if they are exactly
  /// its operand `result`.
  std::optional<OperationView> producer(std::string_view rows, std::string_view result) const;

  const Attribute& attribute(std::string_view name) const;
  float number(std::string_view name) const {
    return static_cast<float>(attribute(name).values[0]);
  }
  int32_t count(std::string_view name) const {
    return static_cast<int32_t>(attribute(name).values[0]);
  }
  uint32_t word(std::string_view words, int32_t index) const {
    return static_cast<uint32_t>(attribute(words).values[index]);
  }
  int32_t length(std::string_view list) const {
    return static_cast<int32_t>(attribute(list).values.size());
  }

 private:
  const Computation& computation_;
  std::span<const WeightShape> weights_;
  const Stage& stage_;
  const Operation& operation_;
};

}  // namespace reprise
