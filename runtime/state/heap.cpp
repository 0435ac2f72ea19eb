#include "runtime/state/heap.h"

#include <algorithm>

#include "kernels/support/format.h"

namespace reprise {
namespace {

constexpr size_t index_of(BlockKind kind) { return static_cast<size_t>(kind); }

}  // namespace

Heap::Heap(StateLayout layout, uint64_t bytes) : layout_(std::move(layout)), bytes_(bytes) {}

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
  return index < resident_pages_ ? allocate(BlockKind::kPage) : allocate_streamed_page();
}

BlockRef Heap::allocate_streamed_page() {
  const BlockRef place = streamed_->allocate(BlockKind::kPage);
  if (on_streamed_page) on_streamed_page(place->id | kStreamedBit);
  return {new Block{place->id | kStreamedBit}, [place](Block* block) { delete block; }};
}

StateLayout::Range Heap::range_of(uint32_t slab) const {
  const uint64_t start = kFirstSlabOffset + slab * layout_.slab_bytes();
  return {start, start + layout_.slab_bytes()};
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
  if (on_slab) on_slab(range_of(index), /*is_taken=*/true);
  const uint64_t start = range_of(index).first;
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
    if (on_slab) on_slab(range_of(slab), /*is_taken=*/false);
  }
}

}  // namespace reprise
