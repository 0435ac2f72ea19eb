#pragma once

#include "runtime/executor/attribute_lists.h"
#include "runtime/executor/image.h"
#include "runtime/operations/bound_operation.h"
#include "runtime/program/tower.h"
#include "runtime/weights/device_weights.h"

namespace reprise {

/// An image's embeddings are kept in pages of this many tokens.
inline constexpr int32_t kImagePageTokens = 64;

/// Runs a vision tower, on one image at a time, so that nothing else bears on its embeddings. An
/// image takes milliseconds and may have any size, so its kernels are launched without a graph.
class ImageTower final : private OperandAddresses {
 public:
  /// All three must outlive it.
  ImageTower(Device& device, const Program& tower, const DeviceWeights& weights);

  /// The scratch memory that an image of that many tokens takes.
  static uint64_t arena_bytes(const Program& tower, int32_t tokens);

  /// Queues the work that fills `pages` with the image's embeddings.
  void encode(const Image& image, std::span<const uint8_t> pixels, std::byte* arena,
              std::span<Bf16* const> pages);

 private:
  /// Where things lie in the arena, in bytes. The tower's own rows come first.
  struct Layout {
    Layout() = default;
    Layout(const Program& tower, int32_t tokens);

    int32_t patches = 0;
    /// The tokens that the merger takes at a time.
    int32_t slice = 0;
    uint64_t merger = 0;
    uint64_t pixels = 0;
    uint64_t pixel_bytes = 0;
    uint64_t counts = 0;
    uint64_t end = 0;
  };

  void run(const Stage& stage, RowCount count);

  std::pair<std::byte*, int64_t> rows(const Stage& stage, const Operand& operand) const override;
  Matrix matrix(const Operand& operand, const WeightShape&) const override {
    return weights_.matrix(operand.index, operand.first);
  }
  const float* vector(const Operand& operand) const override {
    return weights_.vector(operand.index);
  }
  const float* list(const Attribute& attribute) const override { return lists_.at(attribute); }
  PatchGrid grid() const override { return grid_; }
  const uint8_t* pixels() const override {
    return reinterpret_cast<const uint8_t*>(arena_ + layout_.pixels);
  }

  Device& device_;
  const Program& program_;
  const DeviceWeights& weights_;
  AttributeLists lists_;
  // These are of the image that is being queued.
  std::byte* arena_ = nullptr;
  Layout layout_;
  PatchGrid grid_;
  /// The first token of the merger's slice.
  int32_t first_token_ = 0;
};

}  // namespace reprise
