#pragma once

#include "kernels/device/device.h"
#include "runtime/executor/heap.h"

namespace reprise {

/// The memory behind a Heap on the host. Each slab is pinned when it is first used, so that a large
/// budget costs nothing at start.
class PinnedSlabs {
 public:
  PinnedSlabs(Device& device, const BlockLayout& layout) : device_(device), layout_(layout) {}

  /// Throws OutOfMemory.
  std::byte* address_of(BlockId block) {
    const auto [slab, offset] = layout_.locate(block);
    if (slab >= slabs_.size()) slabs_.resize(slab + 1);
    if (!slabs_[slab]) slabs_[slab] = device_.allocate_staging(layout_.slab_bytes());
    return slabs_[slab].get() + offset;
  }

 private:
  Device& device_;
  BlockLayout layout_;
  std::vector<Buffer> slabs_;
};

}  // namespace reprise
