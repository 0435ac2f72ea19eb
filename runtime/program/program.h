#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/attention/attention_shape.h"
#include "kernels/gdn_scan/gdn_shape.h"

namespace reprise {

namespace rpx {
struct Program;
}

inline constexpr uint32_t kProgramFormatVersion = 1;

/// What a sequence of one model keeps between steps.
struct Geometry {
  int32_t vocabulary = 0;
  int32_t max_positions = 0;
  int32_t gdn_layers = 0;
  GdnShape gdn;
  int32_t attention_layers = 0;
  AttentionShape attention;
  /// The width of a final hidden state.
  int32_t hidden = 0;
  /// The attention layer of a drafter, which counts after the model's own.
  std::optional<AttentionShape> drafter;

  /// Those with keys and values, the drafter's too.
  int32_t kv_layers() const { return attention_layers + (drafter ? 1 : 0); }
  AttentionShape attention_of(int32_t layer) const {
    return drafter && layer == attention_layers ? *drafter : attention;
  }
};

/// A program file is its FlatBuffer and then the XXH3-64 of that, in 8 bytes.
std::vector<uint8_t> with_checksum(std::span<const uint8_t> buffer);

/// A program whose structure, indices and sizes have all been verified.
class Program {
 public:
  /// `origin` starts every error message.
  Program(std::vector<uint8_t> bytes, std::string_view origin);
  static Program read(const std::filesystem::path& path);

  /// Include "runtime/program/program_generated.h" to look inside.
  const rpx::Program& root() const;
  std::span<const uint8_t> bytes() const { return bytes_; }
  Geometry geometry() const;

 private:
  std::vector<uint8_t> bytes_;
};

}  // namespace reprise
