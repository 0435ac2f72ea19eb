#include "runtime/executor/heap.h"

#include <algorithm>

#include "kernels/row_copy/row_copy.h"
#include "kernels/support/format.h"

namespace reprise {
namespace {

// No block starts at 0, which is kNoBlock.
constexpr uint64_t kFirstSlabOffset = 4 * kBlockUnit;

constexpr size_t index_of(BlockKind kind) { return static_cast<size_t>(kind); }

}  // namespace

BlockLayout::BlockLayout(const Geometry& geometry)
    : page_shapes_(geometry.attention_layers, geometry.attention) {
  if (geometry.drafter) {
    page_shapes_.push_back(*geometry.drafter);
    drafter_bytes_[index_of(BlockKind::kKvPage)] = geometry.drafter->page_bytes();
    drafter_bytes_[index_of(BlockKind::kConvRow)] = geometry.hidden * sizeof(Bf16);
  }
  const auto set = [&](BlockKind kind, size_t bytes, int32_t layers) {
    layer_bytes_[index_of(kind)] = round_up(bytes, kBlockUnit);
    unpadded_bytes_[index_of(kind)] = bytes;
    layers_[index_of(kind)] = layers;
    slab_bytes_ = std::max({slab_bytes_, block_bytes(kind), kBlockUnit});
  };
  const GdnShape& gdn = geometry.gdn;
  set(BlockKind::kKvPage, geometry.attention.page_bytes(), geometry.attention_layers);
  set(BlockKind::kState, gdn.state_bytes(), geometry.gdn_layers);
  set(BlockKind::kHandoff, gdn.state_bytes(), std::min(geometry.gdn_layers, 1));
  set(BlockKind::kConvRow, gdn.conv_row_bytes(), geometry.gdn_layers);
  set(BlockKind::kScanRow, gdn.scan_row_bytes(), geometry.gdn_layers);
  set(BlockKind::kSolvedRow, gdn.solved_row_bytes(), geometry.gdn_layers);
  // Pages fill most of a heap, so they are the ones to divide a slab without remainder.
  if (const size_t page = block_bytes(BlockKind::kKvPage)) {
    slab_bytes_ = round_up(slab_bytes_, page);
  }
}

size_t BlockLayout::layer_offset(BlockKind kind, int32_t layer) const {
  return kind == BlockKind::kHandoff ? 0 : layer * layer_bytes_[index_of(kind)];
}

size_t BlockLayout::layer_bytes(BlockKind kind) const {
  return std::max(layer_bytes_[index_of(kind)],
                  round_up(drafter_bytes_[index_of(kind)], kBlockUnit));
}

std::vector<std::pair<uint64_t, uint64_t>> BlockLayout::unused_ranges(BlockKind kind,
                                                                      int32_t rows) const {
  std::vector<std::pair<uint64_t, uint64_t>> ranges;
  if (kind != BlockKind::kKvPage) {
    for (int32_t layer = 0; layer < layers_[index_of(kind)]; ++layer)
      ranges.emplace_back(layer_offset(kind, layer) + unpadded_bytes_[index_of(kind)],
                          layer_offset(kind, layer + 1));
    ranges.emplace_back(
        layer_offset(kind, layers_[index_of(kind)]) + drafter_bytes_[index_of(kind)],
        block_bytes(kind));
    return ranges;
  }
  uint64_t at = 0;
  const auto add_planes = [&](int32_t planes, uint64_t row_bytes) {
    for (int32_t i = 0; i < planes; ++i, at += kPageRows * row_bytes)
      ranges.emplace_back(at + rows * row_bytes, at + kPageRows * row_bytes);
  };
  for (const AttentionShape& shape : page_shapes_) {
    const SpliceArgs page = splice_of({}, {}, shape);
    add_planes(page.planes, page.row_bytes);
    add_planes(page.scale_planes, sizeof(uint16_t));
    ranges.back().second = at = round_up(at, kBlockUnit);
  }
  return ranges;
}

std::pair<size_t, size_t> BlockLayout::locate(BlockId block) const {
  const uint64_t offset = block * kBlockUnit - kFirstSlabOffset;
  return {offset / slab_bytes_, offset % slab_bytes_};
}

uint64_t BlockLayout::heap_bytes(int32_t sequences, int32_t length, int32_t resident_pages,
                                 int32_t drafts) const {
  const auto slabs = [&](BlockKind kind, uint64_t blocks_each) -> uint64_t {
    if (block_bytes(kind) == 0) return 0;
    return divide_up<uint64_t>(blocks_each * sequences, slab_bytes_ / block_bytes(kind));
  };
  // A step holds the rows that it inherits until it has stored those that replace them.
  const uint64_t open_rows = std::min(length, 2 * kChunkRows + drafts);
  const uint64_t count =
      slabs(BlockKind::kKvPage, std::min(divide_up(length, kPageRows), resident_pages)) +
      slabs(BlockKind::kState, 1) + slabs(BlockKind::kConvRow, 2 * (kConvTaps + drafts)) +
      slabs(BlockKind::kScanRow, open_rows) + slabs(BlockKind::kSolvedRow, open_rows);
  return kFirstSlabOffset + count * slab_bytes_;
}

Heap::Heap(const BlockLayout& layout, uint64_t bytes) : layout_(layout), bytes_(bytes) {}

uint64_t Heap::free_bytes() const {
  const uint64_t taken = kFirstSlabOffset + (slabs_.size() - unused_.size()) * layout_.slab_bytes();
  return bytes_ - std::min(bytes_, taken);
}

bool Heap::has_room(BlockKind kind) const {
  return !with_room_[index_of(kind)].empty() || free_bytes() >= layout_.slab_bytes();
}

BlockRef Heap::allocate(BlockKind kind) {
  struct Lent : Block {
    Lent(BlockId block, Heap& from, BlockKind of_kind, uint32_t in_slab)
        : Block{block}, heap(from), kind(of_kind), slab(in_slab) {}
    ~Lent() { heap.release(kind, slab, id); }

    Heap& heap;
    BlockKind kind;
    uint32_t slab;
  };
  std::set<uint32_t>& with_room = with_room_[index_of(kind)];
  if (with_room.empty()) open_slab(kind);
  const uint32_t slab = *with_room.begin();
  std::vector<BlockId>& free_blocks = slabs_[slab].free_blocks;
  const BlockId id = free_blocks.back();
  free_blocks.pop_back();
  if (free_blocks.empty()) with_room.erase(slab);
  ++live_[index_of(kind)];
  Use& use = use_of(kind);
  use.bytes += layout_.block_bytes(kind);
  use.peak = std::max(use.peak, use.bytes);
  return std::make_shared<Lent>(id, *this, kind, slab);
}

void Heap::stream_pages(int32_t resident_pages, uint64_t host_bytes) {
  resident_pages_ = resident_pages;
  streamed_ = std::make_unique<Heap>(layout_, host_bytes);
}

BlockRef Heap::allocate_page(int32_t index) {
  return index < resident_pages_ ? allocate(BlockKind::kKvPage) : allocate_streamed_page();
}

BlockRef Heap::allocate_streamed_page() {
  const BlockRef place = streamed_->allocate(BlockKind::kKvPage);
  return {new Block{place->id | kStreamedBit}, [place](Block* block) { delete block; }};
}

void Heap::open_slab(BlockKind kind) {
  if (unused_.empty()) {
    if (kFirstSlabOffset + (slabs_.size() + 1) * layout_.slab_bytes() > bytes_) {
      throw OutOfMemory(text("the {} for sequences are all in use", mebibytes(bytes_)));
    }
    unused_.insert(slabs_.size());
    slabs_.emplace_back();
  }
  const uint32_t index = unused_.extract(unused_.begin()).value();
  Slab& slab = slabs_[index];
  const uint64_t start = kFirstSlabOffset + index * layout_.slab_bytes();
  slab.capacity = layout_.slab_bytes() / layout_.block_bytes(kind);
  slab.free_blocks.clear();
  for (size_t i = slab.capacity; i-- > 0;) {
    slab.free_blocks.push_back((start + i * layout_.block_bytes(kind)) / kBlockUnit);
  }
  with_room_[index_of(kind)].insert(index);
}

void Heap::release(BlockKind kind, uint32_t slab, BlockId block) {
  --live_[index_of(kind)];
  use_of(kind).bytes -= layout_.block_bytes(kind);
  slabs_[slab].free_blocks.push_back(block);
  if (slabs_[slab].free_blocks.size() < slabs_[slab].capacity) {
    if (slabs_[slab].free_blocks.size() == 1) with_room_[index_of(kind)].insert(slab);
  } else {
    with_room_[index_of(kind)].erase(slab);
    unused_.insert(slab);
  }
}

}  // namespace reprise
