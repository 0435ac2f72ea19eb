#include "runtime/cache/block_store.h"

#include <algorithm>

#include "kernels/support/error.h"

namespace reprise {

BlockStore::BlockStore(Heap& device, uint64_t ram_bytes, Copier* copier)
    : device_(device),
      ram_(device.layout(), std::min(ram_bytes, Heap::kMaxBytes)),
      copier_(copier) {}

Held BlockStore::adopt(const BlockRef& block, BlockKind kind) {
  if (const auto found = on_device_.find(block->id); found != on_device_.end())
    return found->second.lock();
  Held held(new StoredBlock{.kind = kind, .is_streamed = is_streamed(block->id)},
            [this](StoredBlock* stored) {
              if (stored->device) leave_device(*stored);
              if (stored->ram) ram_bytes_ -= bytes_of(stored->kind);
              delete stored;
            });
  enter_device(held, block);
  adopted_bytes_ += bytes_of(kind);
  return held;
}

void BlockStore::enter_device(const Held& block, BlockRef place) {
  on_device_[place->id] = block;
  block->device = std::move(place);
  if (!block->is_streamed) device_bytes_ += bytes_of(block->kind);
}

BlockRef BlockStore::leave_device(StoredBlock& block) {
  on_device_.erase(block.device->id);
  if (!block.is_streamed) device_bytes_ -= bytes_of(block.kind);
  return std::move(block.device);
}

bool BlockStore::is_ram_borrowed() const {
  uint64_t live = 0;
  for (size_t kind = 0; kind < kBlockKinds; ++kind)
    live += ram_.live_blocks(static_cast<BlockKind>(kind)) * bytes_of(static_cast<BlockKind>(kind));
  return live > ram_bytes_;
}

bool BlockStore::demote(StoredBlock& block) {
  try {
    BlockRef place = ram_.allocate(block.kind);
    if (copier_ != nullptr) copier_->to_ram(block.device->id, place->id, bytes_of(block.kind));
    place->filled = block.device->filled;
    block.ram = std::move(place);
  } catch (const OutOfMemory&) {
    return on_ram_full && is_ram_borrowed() && on_ram_full() && demote(block);
  }
  ram_bytes_ += bytes_of(block.kind);
  in_flight_.push_back(leave_device(block));
  return true;
}

void BlockStore::promote(const Held& block) {
  BlockRef place =
      block->is_streamed ? device_.allocate_streamed_page() : device_.allocate(block->kind);
  place->filled = block->ram->filled;
  if (copier_ != nullptr) copier_->to_device(block->ram->id, place->id, bytes_of(block->kind));
  // Copies run in order, so the next one may have this room at once.
  block->ram = nullptr;
  ram_bytes_ -= bytes_of(block->kind);
  in_flight_.push_back(place);
  enter_device(block, std::move(place));
}

bool BlockStore::settle() {
  if (in_flight_.empty()) return false;
  if (copier_ != nullptr) copier_->join();
  in_flight_.clear();
  return true;
}

}  // namespace reprise
