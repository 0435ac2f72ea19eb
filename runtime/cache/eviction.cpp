// How PrefixCache frees device memory: by copies to RAM that run beside the steps, and by dropping
// what those cannot take in time.

#include <algorithm>
#include <utility>

#include "runtime/cache/prefix_cache.h"

namespace reprise {

bool PrefixCache::can_demote() const {
  return store_.leaving_bytes() < settings_.most_leaving_bytes &&
         (copier_ == nullptr || copier_->is_ready());
}

// Returns false if the device has no entry.
bool PrefixCache::evict_lowest(bool may_demote) {
  const CacheEntry* lowest = ranking_.lowest_on_device();
  if (lowest == nullptr) return false;
  const std::optional<Checkpoint>& checkpoint = lowest->node->checkpoint;
  const bool pays = lowest->rank.is_page || checkpoint->mounts > 1 ||
                    pays_for_ram({lowest->node->end, checkpoint->reason});
  return may_demote && pays ? ranking_.demote_lowest() : ranking_.drop_lowest_on_device();
}

void PrefixCache::trim(uint64_t device_bytes, bool may_wait) {
  // An entry in RAM can keep a block on the device that it shared with one since dropped.
  while (store_.device_bytes() > device_bytes &&
         (evict_lowest(may_wait || has_brief_slabs() || can_demote()) ||
          ranking_.drop_lowest_in_ram())) {
  }
  if (store_.device_bytes() <= settings_.device_bytes) promoted_at_trim_ = store_.promoted_bytes();
}

void PrefixCache::tend(bool is_alone) {
  is_alone_ = is_alone;
  if (restore_ && !restore_->source->is_restoring() && std::exchange(restore_->is_due, true))
    keep_restore();
  if (copier_ != nullptr && settings_.ram_bytes > 0 && !has_brief_slabs()) {
    // Running sequences may need the cache's memory, and then it should be free already.
    const uint64_t headroom = heap_.bytes() / 32;
    if (device_bytes() > settings_.device_bytes / 2 || heap_.free_bytes() < 4 * headroom)
      copier_->prepare();
    while (heap_.free_bytes() + store_.leaving_bytes() < headroom && can_demote() &&
           evict_lowest(/*may_demote=*/true)) {
    }
  }
  store_.reap();
  save(/*is_idle=*/false);
}

void PrefixCache::rest() {
  trim(settings_.device_bytes);
  save(/*is_idle=*/true);
}

bool PrefixCache::give_way() {
  const bool may_wait = is_alone_ || has_brief_slabs();
  if (may_wait ? settle() : store_.reap()) return true;
  const uint64_t held = device_bytes();
  const uint64_t free = heap_.free_bytes();
  const uint64_t slab = heap_.layout().slab_bytes();
  if (may_wait) {
    trim(held - std::min(held, std::max(held / 16, slab)), /*may_wait=*/true);
    settle();
  } else {
    while (device_bytes() + slab > held && evict_lowest(/*may_demote=*/false)) {
    }
    if (device_bytes() < held) return true;
    // Otherwise a request would have to give way, which costs more than any wait.
    trim(0);
    if (settle()) return true;
  }
  if (held == 0 && restore_) {
    keep_restore();
    return true;
  }
  // What has just left may be held until it is saved.
  const bool has_waited =
      (may_wait || held == 0) && heap_.free_bytes() == free && cold_.await_save();
  return held != 0 || has_waited;
}

}  // namespace reprise
