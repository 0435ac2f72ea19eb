#pragma once

#include "kernels/linear/matrix.h"
#include "kernels/linear/segments.h"
#include "kernels/patches/patch_grid.h"
#include "kernels/step/step_table.h"
#include "runtime/operations/operation_kind.h"
#include "runtime/operations/operation_view.h"
#include "runtime/state/state_layout.h"

namespace reprise {

class TableReader;

/// Where a program's operands are on a device. The defaults have no memory: they serve to size
/// workspaces, before any is taken.
class OperandAddresses {
 public:
  virtual ~OperandAddresses() = default;

  /// The operand's first row, and the bytes from one row to the next.
  virtual std::pair<std::byte*, int64_t> rows(const Stage&, const Operand&) const { return {}; }
  virtual Matrix matrix(const Operand&, const WeightShape& shape) const {
    return {.columns = static_cast<int32_t>(shape.columns),
            .encoding = shape.encodings[0],
            .up_encoding = shape.encodings[1]};
  }
  virtual GroupAddresses groups(const Operand&) const { return {}; }
  virtual const float* vector(const Operand&) const { return nullptr; }
  virtual Blocks blocks(const Operand&, BlockKind) const { return {}; }
  virtual PlanePages pages(const Operand&) const { return {}; }
  virtual TableReader* table(const Operand&, int32_t /*capacity*/) const { return nullptr; }
  virtual const float* list(const Attribute&) const { return nullptr; }
  virtual std::byte* workspace(std::string_view /*kernel*/) const { return nullptr; }
  virtual const OutputResult* last_results() const { return nullptr; }
  virtual PatchGrid grid() const { return {}; }
  virtual const uint8_t* pixels() const { return nullptr; }
};

/// A verified operation with its addresses, for its kind to make a launch of. An optional operand
/// that is absent is null.
class BoundOperation : public OperationView {
 public:
  BoundOperation(const OperationView& view, const OperandAddresses& addresses, const Step& step,
                 RowCount row_count)
      : OperationView(view), addresses_(addresses), step_(step), row_count_(row_count) {}

  const Step& step() const { return step_; }
  RowCount row_count() const { return row_count_; }

  /// With std::byte the width counts bytes.
  template <typename T>
  Rows<T> rows(std::string_view name) const {
    if (!has(name)) return {};
    const auto [data, pitch] = addresses_.rows(stage(), operand(name));
    return {reinterpret_cast<T*>(data), pitch / int64_t{sizeof(T)},
            static_cast<int32_t>(width(name) * bytes_of(element(name)) / sizeof(T))};
  }

  Matrix matrix(std::string_view name) const {
    return addresses_.matrix(operand(name), weight(name));
  }
  GroupAddresses groups(std::string_view name) const { return addresses_.groups(operand(name)); }
  const float* vector(std::string_view name) const {
    return has(name) ? addresses_.vector(operand(name)) : nullptr;
  }
  /// The plane's part of each block of that kind.
  Blocks blocks(std::string_view plane, BlockKind kind) const {
    return addresses_.blocks(operand(plane), kind);
  }
  /// For a pooled plane, in place of `blocks`.
  PlanePages pages(std::string_view plane) const { return addresses_.pages(operand(plane)); }
  /// For up to `capacity` rows at a time.
  TableReader* table(std::string_view name, int32_t capacity) const {
    return addresses_.table(operand(name), capacity);
  }
  const float* list(std::string_view name) const { return addresses_.list(attribute(name)); }
  /// Scratch memory that all launches of its kernel share.
  std::byte* workspace() const { return addresses_.workspace(operation().kind->kernel); }
  /// What the step before has drawn, for rows whose token is only a placeholder.
  const OutputResult* last_results() const { return addresses_.last_results(); }
  // These two are of the image that a tower is encoding.
  PatchGrid grid() const { return addresses_.grid(); }
  const uint8_t* pixels() const { return addresses_.pixels(); }

 private:
  const OperandAddresses& addresses_;
  Step step_;
  RowCount row_count_;
};

}  // namespace reprise
