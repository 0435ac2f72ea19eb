#pragma once

#include <array>
#include <memory>
#include <set>
#include <vector>

#include "runtime/program/program.h"

namespace reprise {

/// A block holds its kind's data for every layer, except a hand-off, which the layers reuse.
enum class BlockKind : uint8_t { kKvPage, kState, kHandoff, kConvRow, kScanRow, kSolvedRow };
inline constexpr size_t kBlockKinds = 6;

/// Set in the id of a KV page that lives in host memory.
inline constexpr BlockId kStreamedBit = BlockId{1} << 31;
inline bool is_streamed(BlockId block) { return (block & kStreamedBit) != 0; }

/// How a model's sequences are cut into blocks.
class BlockLayout {
 public:
  explicit BlockLayout(const Geometry& geometry);

  /// A drafter's KV follows the last layer in a page, and its hidden row that in a conv row.
  size_t layer_offset(BlockKind kind, int32_t layer) const;
  /// 0 if the model has no such block.
  size_t block_bytes(BlockKind kind) const {
    const auto index = static_cast<size_t>(kind);
    return layers_[index] * layer_bytes_[index] + round_up(drafter_bytes_[index], kBlockUnit);
  }
  /// The heap hands out slabs of this size, and a slab holds blocks of one kind.
  size_t slab_bytes() const { return slab_bytes_; }
  /// A block's slab, and its offset there in bytes.
  std::pair<size_t, size_t> locate(BlockId block) const;
  /// A heap of this size lets that many sequences grow to `length`, unforked, in any steps.
  uint64_t heap_bytes(int32_t sequences, int32_t length, int32_t resident_pages = INT32_MAX,
                      int32_t drafts = 0) const;
  /// The most that one layer has of a block.
  size_t layer_bytes(BlockKind kind) const;
  /// The ranges [first, second) of a block that hold nothing; in a KV page, all past its `rows`.
  std::vector<std::pair<uint64_t, uint64_t>> unused_ranges(BlockKind kind, int32_t rows) const;

 private:
  /// Of each layer in a page.
  std::vector<AttentionShape> page_shapes_;
  std::array<size_t, kBlockKinds> layer_bytes_{};
  std::array<size_t, kBlockKinds> unpadded_bytes_{};
  std::array<size_t, kBlockKinds> drafter_bytes_{};
  std::array<int32_t, kBlockKinds> layers_{};
  size_t slab_bytes_ = 0;
};

struct Block {
  BlockId id = kNoBlock;
  /// For a KV page: rows [0, filled) may be in use, so only a sequence that ends there may append.
  int32_t filled = 0;
  /// The cache's record of it, if there is one.
  std::weak_ptr<void> record;
};

/// The block returns to its heap, which must outlive it, with the last reference.
using BlockRef = std::shared_ptr<Block>;

inline BlockId id_of(const BlockRef& block) { return block ? block->id : kNoBlock; }

/// The books of sequence memory. It never touches the memory, so it needs no device.
class Heap {
 public:
  /// What a RowRef can address.
  static constexpr uint64_t kMaxBytes = uint64_t{kBlockUnit} << 31;

  Heap(const BlockLayout& layout, uint64_t bytes);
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

  const BlockLayout& layout() const { return layout_; }
  uint64_t bytes() const { return bytes_; }
  /// In slabs that hold no block.
  uint64_t free_bytes() const;
  int64_t live_blocks(BlockKind kind) const { return live_[static_cast<size_t>(kind)]; }
  /// The most that blocks have held at once: KV pages, and all other kinds together.
  uint64_t peak_kv_bytes() const { return kv_.peak; }
  uint64_t peak_recurrent_bytes() const { return recurrent_.peak; }

 private:
  struct Use {
    uint64_t bytes = 0;
    uint64_t peak = 0;
  };
  struct Slab {
    std::vector<BlockId> free_blocks;
    size_t capacity = 0;
  };

  Use& use_of(BlockKind kind) { return kind == BlockKind::kKvPage ? kv_ : recurrent_; }
  void open_slab(BlockKind kind);
  void release(BlockKind kind, uint32_t slab, BlockId block);

  BlockLayout layout_;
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
