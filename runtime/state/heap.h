#pragma once

#include <array>
#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "runtime/state/state_layout.h"

namespace reprise {

/// Set in the id of a page that lives in host memory.
inline constexpr BlockId kStreamedBit = BlockId{1} << 31;
inline bool is_streamed(BlockId block) { return (block & kStreamedBit) != 0; }

struct Block {
  BlockId id = kNoBlock;
  /// For a page: rows [0, filled) may be in use, so only a sequence that ends there may append.
  int32_t filled = 0;
  /// The cache's record of it, if there is one.
  std::weak_ptr<void> record;
  /// If not 0, the cache's batch of copies that brings its contents from RAM.
  uint64_t arrival = 0;
};

/// The block returns to its heap, which must outlive it, with the last reference.
using BlockRef = std::shared_ptr<Block>;

inline BlockId id_of(const BlockRef& block) { return block ? block->id : kNoBlock; }

/// The books of sequence memory. It never touches the memory, so it needs no device.
class Heap {
 public:
  /// What a RowRef can address.
  static constexpr uint64_t kMaxBytes = uint64_t{kBlockUnit} << 31;

  Heap(StateLayout layout, uint64_t bytes);
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;

  bool has_room(BlockKind kind) const;
  /// Throws OutOfMemory.
  BlockRef allocate(BlockKind kind);
  /// From now on a sequence's pages past the first `resident_pages` come from host memory.
  void stream_pages(int32_t resident_pages, uint64_t host_bytes);
  /// The page with that index in its sequence.
  BlockRef allocate_page(int32_t index);
  BlockRef allocate_streamed_page();

  const StateLayout& layout() const { return layout_; }
  uint64_t bytes() const { return bytes_; }
  /// In slabs that hold no block.
  uint64_t free_bytes() const;
  int64_t live_blocks(BlockKind kind) const { return live_[static_cast<size_t>(kind)]; }
  /// The most that blocks have held at once: pages, and all other kinds together.
  uint64_t peak_kv_bytes() const { return kv_.peak; }
  uint64_t peak_recurrent_bytes() const { return recurrent_.peak; }

  /// If set, it hears of a slab's bytes before their first block is lent, and after the last is
  /// back.
  std::function<void(StateLayout::Range, bool is_taken)> on_slab;
  /// If set, it hears of each streamed page that is lent.
  std::function<void(BlockId)> on_streamed_page;

 private:
  struct Use {
    uint64_t bytes = 0;
    uint64_t peak = 0;
  };
  struct Slab {
    std::vector<BlockId> free_blocks;
    size_t capacity = 0;
  };

  Use& use_of(BlockKind kind) { return kind == BlockKind::kPage ? kv_ : recurrent_; }
  StateLayout::Range range_of(uint32_t slab) const;
  void open_slab(BlockKind kind);
  void release(BlockKind kind, uint32_t slab, BlockId block);

  StateLayout layout_;
  uint64_t bytes_;
  std::vector<Slab> slabs_;
  // Lowest first, which lets high slabs drain and keeps a CPU's untouched pages unmapped.
  std::set<uint32_t> unused_;
  std::array<std::set<uint32_t>, kBlockKinds> with_room_;
  std::array<int64_t, kBlockKinds> live_{};
  Use kv_;
  Use recurrent_;
  int32_t resident_pages_ = INT32_MAX;
  std::unique_ptr<Heap> streamed_;
};

}  // namespace reprise
