#pragma once

#include "runtime/cache/tree.h"

namespace reprise {

/// The entries of each tier in the order that they give way, and their moves between the tiers.
class Ranking {
 public:
  /// `drop` removes an entry from the tree. It calls `remove` for it and for all that goes with it.
  Ranking(BlockStore& store, std::function<void(CacheEntry&)> drop)
      : store_(store), drop_(std::move(drop)) {}

  void add(CacheEntry& entry, Tier tier, double score);
  void rescore(CacheEntry& entry, double score);
  void remove(CacheEntry& entry);
  /// Throws OutOfMemory. Returns whether anything had to be copied.
  bool promote(CacheEntry& entry);

  /// Demotes the lowest entry on the device, after dropping lower ones from RAM if that is full.
  /// It is dropped only if RAM holds nothing lower. Returns false if there is none.
  bool demote_lowest();
  /// Returns false if RAM holds no entry.
  bool drop_lowest_in_ram();

  /// Null if there is none.
  const CacheEntry* lowest_on_device() const {
    return device_.empty() ? nullptr : device_.begin()->entry;
  }

 private:
  using Order = std::set<Ranked>;

  Order& order_of(Tier tier) { return tier == Tier::kDevice ? device_ : ram_; }
  bool move_to_ram(CacheEntry& entry);

  BlockStore& store_;
  std::function<void(CacheEntry&)> drop_;
  Order device_;
  Order ram_;
  uint64_t serial_ = 0;
};

}  // namespace reprise
