#pragma once

#include <algorithm>

#include "runtime/cache/cold_store.h"

namespace reprise {

/// A cache's ColdStores, the quickest first. Each gets every save.
class ColdTiers {
 public:
  void add(ColdStore& store) { stores_.push_back(&store); }
  bool empty() const { return stores_.empty(); }
  auto begin() const { return stores_.begin(); }
  auto end() const { return stores_.end(); }

  /// Null if there is none.
  ColdStore* of(Tier tier) const {
    const auto found = std::ranges::find(stores_, tier, &ColdStore::tier);
    return found != stores_.end() ? *found : nullptr;
  }
  /// It asks all, so that each releases what it can.
  bool is_saving() const { return std::ranges::count_if(stores_, &ColdStore::is_saving) > 0; }
  bool await_save() const { return std::ranges::any_of(stores_, &ColdStore::await_save); }
  /// The stores hold the same blocks, so the one that is furthest behind counts.
  uint64_t overdue_bytes() const {
    uint64_t most = 0;
    for (const ColdStore* store : stores_) most = std::max(most, store->overdue_bytes());
    return most;
  }

 private:
  std::vector<ColdStore*> stores_;
};

}  // namespace reprise
