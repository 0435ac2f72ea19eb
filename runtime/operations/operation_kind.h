#pragma once

// What the runtime knows of one kind of operation. Each kind is one file of this folder.

#include <cmath>
#include <span>
#include <string>

#include "kernels/device/launch.h"
#include "runtime/program/computation.h"

namespace reprise {

class BoundOperation;
class CheckedOperation;
class OperationView;

/// One place in an operation's list of operands.
struct OperandSlot {
  std::string_view name;
  Operand::Kind kind;
  Operand::Access access;
  bool is_optional = false;
  /// For rows that are written: the operand whose very place they may take.
  std::string_view in_place_of;

  constexpr OperandSlot or_absent() const { return {name, kind, access, true, in_place_of}; }
  constexpr OperandSlot or_in_place_of(std::string_view other) const {
    return {name, kind, access, is_optional, other};
  }
};

struct AttributeSlot {
  /// Numbers are finite fp32 values, and counts are integers from 0 to 2^24. A list is of numbers,
  /// and has a copy on the device. Words are a list of unsigned 32-bit integers.
  enum class Type : uint8_t { kNumber, kCount, kList, kWords };

  std::string_view name;
  Type type;
};

/// What one operation of a program takes. A multiply-add counts as two FLOPs, and only the matrix
/// work is counted. Bytes are the least that must pass through device memory.
struct OperationCost {
  /// As the trace names its kernel.
  std::string name;
  /// "outputs x inputs" for a product, and then its encoding unless that is bf16.
  std::string shape;
  bool is_in_head = false;
  /// Read once in a step, if that has one row. See `weight_bytes_for`.
  uint64_t weight_bytes = 0;
  uint64_t flops_per_row = 0;
  /// Activations, read and written.
  uint64_t bytes_per_row = 0;
  /// For each row and each key that it sees.
  uint64_t flops_per_key = 0;
  /// For each key of each sequence.
  uint64_t bytes_per_key = 0;
  /// Folded state, for each sequence.
  uint64_t state_bytes = 0;
  /// Of a grouped product: its matrices, and how many of them a row takes.
  int32_t groups = 1;
  int32_t used_groups = 1;

  /// The mean number that a step touches, if its rows are routed evenly and each by itself.
  double groups_for(int32_t rows) const {
    return groups * (1 - std::pow(1 - static_cast<double>(used_groups) / groups, rows));
  }
  double weight_bytes_for(int32_t rows) const {
    return static_cast<double>(weight_bytes) / used_groups * groups_for(rows);
  }
};

struct OperationKind {
  /// As the IR and a program file spell it.
  std::string_view name;
  std::string_view kernel;
  /// The IR's operands in order, and then those of its results that are rows.
  std::span<const OperandSlot> operands;
  std::span<const AttributeSlot> attributes;
  /// Whether a row needs nothing of the step table, so that it may run in any stage.
  bool is_row_wise;
  /// Whether its rows are the patches of an image, so that it runs in a tower alone.
  bool needs_grid;
  /// Whether its kernel takes scratch memory.
  bool has_workspace;

  /// Refuses shapes that the kernel cannot run. What holds for all operations has been checked.
  void (*verify)(const CheckedOperation&);
  /// The kernel and its arguments. Its workspace is sized from the same launch.
  Launch (*bind)(const BoundOperation&);
  /// The plane that it keeps its state in, named without an index. Null if it has none.
  Plane (*plane)(const OperationView&);
  /// Corrects the cost that follows from the operands. Null if that is right.
  void (*adjust_cost)(const OperationView&, OperationCost&);
};

/// Builds a kind from a struct with static members. One that lacks a member does not compile.
template <typename Definition>
constexpr OperationKind kind_of() {
  using Arguments = decltype(Definition::bind(std::declval<const BoundOperation&>()));
  OperationKind kind{
      .name = Definition::kName,
      .kernel = kernel_name(static_cast<const Arguments*>(nullptr)),
      .operands = Definition::kOperands,
      .is_row_wise = requires(Arguments args) { args.rows; },
      .needs_grid = requires(Arguments args) { args.grid; },
      .has_workspace = requires(Arguments args) { args.workspace; },
      .verify = Definition::verify,
      .bind = [](const BoundOperation& op) -> Launch { return Definition::bind(op); }};
  if constexpr (requires { Definition::kAttributes; }) kind.attributes = Definition::kAttributes;
  if constexpr (std::ranges::count(Definition::kOperands, Operand::Kind::kPlane,
                                   &OperandSlot::kind) > 0)
    kind.plane = Definition::plane;
  if constexpr (requires { Definition::adjust_cost; }) kind.adjust_cost = Definition::adjust_cost;
  return kind;
}

// The words that signatures are written in.
namespace signature {

constexpr OperandSlot reads(std::string_view name) {
  return {name, Operand::Kind::kRows, Operand::Access::kRead};
}
/// Rows of the stage that the operation's own takes its rows from.
constexpr OperandSlot reads_source(std::string_view name) {
  return {name, Operand::Kind::kSourceRows, Operand::Access::kRead};
}
constexpr OperandSlot writes(std::string_view name) {
  return {name, Operand::Kind::kRows, Operand::Access::kWrite};
}
constexpr OperandSlot weight(std::string_view name) {
  return {name, Operand::Kind::kWeight, Operand::Access::kRead};
}
constexpr OperandSlot reads_plane(std::string_view name) {
  return {name, Operand::Kind::kPlane, Operand::Access::kRead};
}
/// The one operation of a stage that adds the step's rows to the plane. It may read the plane too.
constexpr OperandSlot writes_plane(std::string_view name) {
  return {name, Operand::Kind::kPlane, Operand::Access::kWrite};
}

constexpr AttributeSlot number(std::string_view name) {
  return {name, AttributeSlot::Type::kNumber};
}
constexpr AttributeSlot count(std::string_view name) { return {name, AttributeSlot::Type::kCount}; }
constexpr AttributeSlot list(std::string_view name) { return {name, AttributeSlot::Type::kList}; }
constexpr AttributeSlot words(std::string_view name) { return {name, AttributeSlot::Type::kWords}; }

}  // namespace signature

}  // namespace reprise
