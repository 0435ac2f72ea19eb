#include "runtime/executor/pinned_slabs.h"

#include <algorithm>

namespace reprise {
namespace {

/// A thread pins about 3.5 GB/s, and a busy cache demotes several times that.
constexpr size_t kMostAhead = 16;

}  // namespace

std::byte* PinnedSlabs::address_of(BlockId block) {
  const auto [slab, offset] = layout_.locate(block);
  if (slab >= slabs_.size()) slabs_.resize(slab + 1);
  if (!slabs_[slab]) slabs_[slab] = take_slab();
  return slabs_[slab].get() + offset;
}

Buffer PinnedSlabs::take_slab() {
  const auto pin = [&device = device_, bytes = layout_.slab_bytes()] {
    return device.allocate_staging(bytes);
  };
  Buffer slab;
  if (ahead_.empty()) {
    slab = pin();
  } else {
    std::future<Buffer> next = std::move(ahead_.front());
    ahead_.pop_front();
    slab = next.get();
  }
  ++taken_;
  // Where no thread can be started, a slab is pinned when it is taken.
  while (ahead_.size() < std::min(taken_, kMostAhead) && taken_ + ahead_.size() < most_slabs_)
    ahead_.push_back(std::async(std::launch::async | std::launch::deferred, pin));
  return slab;
}

}  // namespace reprise
