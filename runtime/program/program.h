#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/operations/operation_view.h"
#include "runtime/operations/table.h"
#include "runtime/state/geometry.h"

namespace reprise {

namespace rpx {
struct Program;
}

inline constexpr uint32_t kProgramFormatVersion = 2;

/// A program file is its FlatBuffer and then the XXH3-64 of that, in 8 bytes.
std::vector<uint8_t> with_checksum(std::span<const uint8_t> buffer);

/// A program whose structure, indices and sizes have all been verified.
class Program {
 public:
  enum class Role : uint8_t { kModel, kVision };

  /// `origin` starts every error message. The `extra` kinds must outlive the program.
  Program(std::vector<uint8_t> bytes, std::string_view origin, ExtraOperations extra = {},
          Role role = Role::kModel);
  static Program read(const std::filesystem::path& path);

  /// The file itself, for its tensors, weights and plans. See
  /// "runtime/program/program_generated.h".
  const rpx::Program& root() const;
  std::span<const uint8_t> bytes() const { return bytes_; }
  const Geometry& geometry() const { return geometry_; }
  const Computation& computation() const { return computation_; }
  /// Null unless the model reads images. A tower's geometry has only `hidden`.
  const Program* tower() const { return tower_.get(); }
  /// Makes it a model of text alone, which takes no memory for images. `bytes` stay as they are.
  void drop_tower() { tower_.reset(); }
  /// For an operation of one of the computation's stages.
  OperationView view(const Stage& stage, const Operation& operation) const {
    return {computation_, weight_shapes_, stage, operation};
  }

 private:
  std::vector<uint8_t> bytes_;
  std::vector<WeightShape> weight_shapes_;
  Computation computation_;
  Geometry geometry_;
  std::shared_ptr<const Program> tower_;
};

}  // namespace reprise
