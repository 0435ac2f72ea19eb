#include "runtime/executor/image_tower.h"

#include "kernels/elementwise/elementwise.h"
#include "runtime/operations/expect.h"
#include "runtime/support/trace.h"

namespace reprise {
namespace {

/// The rows of each launch, which kernels read from device memory.
struct TowerCounts {
  int32_t patches;
  int32_t slice;
  int32_t last_slice;
  int32_t page = kImagePageTokens;
};

}  // namespace

ImageTower::Layout::Layout(const Program& tower, int32_t tokens)
    : patches(kMergedPatches * tokens) {
  constexpr int32_t kMostInSlice = 2048;
  const Computation& computation = tower.computation();
  const uint64_t side = tower_shape_of(tower).token_side;
  slice = std::min(round_up(tokens, kImagePageTokens), kMostInSlice);
  merger = computation.stage(kTower)->row_bytes * patches;
  pixels = merger + computation.stage(kMerger)->row_bytes * slice;
  pixel_bytes = side * side * kColours * tokens;
  counts = pixels + round_up(pixel_bytes, kVectorBytes);
  end = counts + sizeof(TowerCounts);
}

ImageTower::ImageTower(Device& device, const Program& tower, const DeviceWeights& weights)
    : device_(device), program_(tower), weights_(weights), lists_(device, tower.computation()) {}

uint64_t ImageTower::arena_bytes(const Program& tower, int32_t tokens) {
  return Layout(tower, tokens).end;
}

void ImageTower::encode(const Image& image, std::span<const uint8_t> pixels, std::byte* arena,
                        std::span<Bf16* const> pages) {
  const TraceSpan span("queue an image");
  const int32_t tokens = image.tokens();
  arena_ = arena;
  layout_ = Layout(program_, tokens);
  grid_ = {kMergedSide * image.rows, kMergedSide * image.columns};
  expect_equal("the size of an image's pixels", pixels.size(), layout_.pixel_bytes);
  const int32_t slice = layout_.slice;
  const TowerCounts counts{layout_.patches, slice, (tokens - 1) % slice + 1};
  const auto* on_device = reinterpret_cast<const TowerCounts*>(arena + layout_.counts);
  device_.upload(arena + layout_.counts, &counts, sizeof(counts));
  device_.upload(arena + layout_.pixels, pixels.data(), pixels.size());
  run(*program_.computation().stage(kTower), {layout_.patches, &on_device->patches});

  const Stage& merger = *program_.computation().stage(kMerger);
  const auto [data, pitch] = rows(merger, *merger.result(kEmbeddings));
  const int32_t width = program_.geometry().hidden;
  for (first_token_ = 0; first_token_ < tokens; first_token_ += slice) {
    const bool is_last = first_token_ + slice >= tokens;
    run(merger, {slice, is_last ? &on_device->last_slice : &on_device->slice});
    for (int32_t row = 0; row < (is_last ? counts.last_slice : slice); row += kImagePageTokens) {
      device_.launch(
          ScaleArgs{.rows = {kImagePageTokens, &on_device->page},
                    .x = {reinterpret_cast<const Bf16*>(data + row * pitch),
                          pitch / int64_t{sizeof(Bf16)}, width},
                    .y = {pages[(first_token_ + row) / kImagePageTokens], width, width}});
    }
  }
}

void ImageTower::run(const Stage& stage, RowCount count) {
  for (const Operation& operation : stage.operations)
    device_.launch(operation.kind->bind({program_.view(stage, operation), *this, Step(), count}));
}

std::pair<std::byte*, int64_t> ImageTower::rows(const Stage& stage, const Operand& operand) const {
  const bool is_source = operand.kind == Operand::Kind::kSourceRows;
  const Stage& owner = is_source ? program_.computation().stages[stage.source] : stage;
  const ArenaBuffer& buffer = owner.buffers[operand.index];
  uint64_t offset = owner.rows == Stage::RowSet::kStep
                        ? buffer.offset * layout_.patches
                        : layout_.merger + buffer.offset * layout_.slice;
  if (is_source) offset += buffer.pitch * kMergedPatches * first_token_;
  return {arena_ + offset + operand.first * bytes_of(buffer.element), buffer.pitch};
}

}  // namespace reprise
