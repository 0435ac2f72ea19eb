// PrefixCache's saves to its ColdStores, and its mounts from there.

#include <algorithm>
#include <utility>

#include "kernels/support/error.h"
#include "runtime/cache/prefix_cache.h"

namespace reprise {
namespace {

Place place_of(const Held& block) {
  return block->device ? Place{block->device} : Place{block->ram, true};
}

uint64_t arrival_of(const Prefix& prefix) {
  uint64_t latest = prefix.state ? prefix.state->arrival : 0;
  for (const auto* blocks : {&prefix.pages, &prefix.open_rows.blocks, &prefix.window_rows.blocks}) {
    for (const BlockRef& block : *blocks) latest = std::max(latest, block->arrival);
  }
  return latest;
}

}  // namespace

void PrefixCache::use_cold_store(ColdStore& cold) {
  cold_.add(cold);
  store_.on_ram_full = [this] { return is_alone_ && cold_.await_save(); };
}

bool PrefixCache::is_behind() {
  if (!is_saving()) return false;
  const uint64_t overdue = cold_.overdue_bytes();
  return overdue > 0 && device_bytes() + overdue > settings_.device_bytes;
}

void PrefixCache::mark_unsaved(CacheNode& node, Reason reason, const Deposit& deposit) {
  const bool is_wanted = reason >= Reason::kFork || node.end % kColdRung == 0 ||
                         std::ranges::count(deposit.lasting_boundaries, node.end) > 0;
  if (cold_.empty() || !is_wanted) return;
  node.is_lasting = true;
  save_again(node);
  if (wants_page_ends()) mark_page_end_before(node);
}

void PrefixCache::mark_page_end_before(CacheNode& node) {
  for (CacheNode* at = &node; at->parent != nullptr; at = at->parent) {
    if (at->end % kPageRows != 0 || !at->checkpoint || at->checkpoint->floor != at->end) continue;
    at->is_lasting = true;
    return save_again(*at);
  }
}

// Saving writes only what is missing, and marks the rest as used.
void PrefixCache::save_again(CacheNode& node) {
  if (!node.is_lasting || node.unsaved != 0) return;
  node.unsaved = ++marks_;
  unsaved_[node.unsaved] = &node;
}

void PrefixCache::save(bool is_idle) {
  while ((!cold_.is_saving() || is_idle) && !unsaved_.empty()) save(*unsaved_.begin()->second);
}

std::shared_future<void> PrefixCache::hand_over() {
  ColdStore* shared = cold_.of(Tier::kRemote);
  if (shared == nullptr) return {};
  save(/*is_idle=*/true);
  return shared->end_of_saves();
}

void PrefixCache::save(CacheNode& end) {
  if (unsaved_.erase(std::exchange(end.unsaved, 0)) == 0) return;
  Snapshot snapshot{.tokens = std::vector<TokenId>(end.end), .floor = end.end};
  const CacheNode* node = &end;
  for (; node->parent != nullptr; node = node->parent) {
    std::ranges::copy(node->tokens, snapshot.tokens.begin() + node->start());
    if ((node == &end || node->end % kPageRows == 0) && !node->page.blocks.empty())
      snapshot.pages.push_back(place_of(node->page.blocks[0]));
  }
  std::ranges::reverse(snapshot.pages);
  snapshot.salt = std::string_view(keys_.at(node)).substr(keys_.at(node).find('\n') + 1);
  if (end.checkpoint) {
    snapshot.floor = end.checkpoint->floor;
    for (const Held& block : end.checkpoint->blocks)
      (block->kind == BlockKind::kState ? snapshot.state : snapshot.rows)
          .push_back(place_of(block));
  }
  for (ColdStore* cold : cold_) cold->save(snapshot);
}

void PrefixCache::save_all_from(CacheNode& top) {
  for (std::vector<CacheNode*> rest = {&top}; !unsaved_.empty() && !rest.empty();) {
    CacheNode& node = *rest.back();
    rest.pop_back();
    save(node);
    for (const auto& [first, child] : node.children) rest.push_back(child.get());
  }
}

Hit PrefixCache::cold_hit(const Lookup& lookup, Hit hit) const {
  // A ColdStore keeps no scores.
  if (lookup.scores || hit.gap == Gap::kShortMatch) return hit;
  for (const ColdStore* cold : cold_) {
    const auto [matched, position, is_slow] = cold->find(lookup.salt, lookup.tokens, lookup.limit);
    const bool is_deeper =
        position > std::max(hit.position, lookup.above) && matched >= settings_.shortest_match;
    if (!is_deeper && !is_slow && matched <= hit.matched) continue;
    hit.matched = std::max(hit.matched, matched);
    if (is_deeper) hit = {hit.matched, position, cold->tier()};
    hit.gap = hit.position == hit.matched    ? Gap::kNone
              : hit.position == lookup.limit ? Gap::kLastToken
              : is_slow                      ? Gap::kSlowDisk
                                             : Gap::kNoCheckpoint;
  }
  return hit;
}

// The prefix that a restore fills in. It starts with the whole pages that memory still has.
Prefix PrefixCache::start_of_restore(const CachePath& path, int32_t position) {
  Prefix prefix{.length = position, .floor = position};
  for (CacheNode* node : path.nodes) {
    if (node->end > std::min(path.matched, position)) break;
    if (node->end % kPageRows != 0 || node->page.blocks.empty()) continue;
    ranking_.promote(node->page);
    prefix.pages.push_back(node->page.blocks[0]->device);
  }
  return prefix;
}

bool PrefixCache::Restore::serves(const Lookup& lookup) const {
  const int32_t position = mount.hit.position;
  return lookup.salt == salt && !lookup.scores && position <= lookup.limit &&
         position > lookup.above &&
         std::ranges::mismatch(tokens, lookup.tokens).in1 == tokens.end();
}

// Sets `restore_` if the ColdStore has the deepest point, unless it returns why that is declined.
std::optional<Gap> PrefixCache::begin_restore(const Lookup& lookup, bool is_chosen) {
  while (true) {
    const CachePath path = path_of(lookup.salt, lookup.tokens);
    const Hit warm = best_hit(path, lookup);
    const Hit hit = cold_hit(lookup, warm);
    if (!is_cold(hit.tier)) return std::nullopt;
    ColdStore& source = *cold_.of(hit.tier);
    const int32_t pages =
        divide_up(hit.position, kPageRows) - std::min(path.matched, hit.position) / kPageRows;
    const uint64_t bytes =
        pages * store_.bytes_of(BlockKind::kPage) + heap_.layout().checkpoint_bytes();
    if (!std::exchange(is_chosen, true) &&
        !source.beats_reading(bytes, hit.position - std::max(warm.position, lookup.above)))
      return Gap::kSlowDisk;
    try {
      touch(path, hit.position);
      Restore restore{std::string(lookup.salt),
                      {lookup.tokens.begin(), lookup.tokens.begin() + hit.position},
                      {hit, start_of_restore(path, hit.position)},
                      &source};
      if (!source.begin_restore(lookup.salt, lookup.tokens, restore.mount.prefix)) continue;
      restore_ = std::move(restore);
      return std::nullopt;
    } catch (const OutOfMemory&) {
      if (!make_room_for_mount(hit.position) && !(is_alone_ && cold_.await_save()))
        return Gap::kNoMemory;
    }
  }
}

// Gives nothing if an entry proved unusable. Throws Unavailable.
std::optional<Mount> PrefixCache::finish_restore() {
  Restore restore = *std::exchange(restore_, std::nullopt);
  if (!restore.source->finish_restore()) return std::nullopt;
  const Kept kept{Reason::kBoundary, restore.mount.prefix};
  store({.salt = restore.salt, .tokens = restore.tokens, .kept = {&kept, 1}});
  return std::move(restore.mount);
}

// For a restore whose request has not come for it.
void PrefixCache::keep_restore() {
  try {
    if (restore_) finish_restore();
  } catch (const Unavailable&) {
    return;
  }
}

bool PrefixCache::prefetch(const Lookup& lookup) {
  if (cold_.empty()) return true;
  if (!restore_ || !restore_->serves(lookup)) {
    Hit hit = peek(lookup);
    if (ColdStore* shared = cold_.of(Tier::kRemote); shared != nullptr && !lookup.scores) {
      if (!shared->inquire(
              {lookup.salt, lookup.tokens, hit.position, lookup.limit, lookup.insists}))
        return false;
      hit = peek(lookup);
    }
    if (!is_cold(hit.tier)) return true;
    if (restore_ || (is_saving() && cold_.of(hit.tier)->is_unwritten(
                                        lookup.salt, lookup.tokens.first(hit.position))))
      return false;
    begin_restore(lookup, /*is_chosen=*/false);
  }
  return !restore_ || !restore_->source->is_restoring();
}

Mount PrefixCache::mount(const Lookup& lookup) {
  credit(lookup);
  Mount mount = cold_.empty() ? mount_from_memory(lookup) : mount_from_any_tier(lookup);
  for (ColdStore* cold : cold_) cold->forget(lookup.salt, lookup.tokens);
  mount.arrival = arrival_of(mount.prefix);
  return mount;
}

Mount PrefixCache::mount_from_any_tier(const Lookup& lookup) {
  // Another request's restore goes on, unless this one needs the ColdStore too.
  if (restore_ && !restore_->serves(lookup) && is_cold(peek(lookup).tier)) keep_restore();
  std::optional<Gap> declined;
  for (bool is_chosen = false; !declined; is_chosen = true) {
    if (!restore_) declined = begin_restore(lookup, is_chosen);
    if (!restore_ || !restore_->serves(lookup)) break;
    const Hit hit = peek(lookup);
    try {
      std::optional<Mount> mount = finish_restore();
      if (!mount) continue;
      // Another request may have begun it, or have stored more meanwhile.
      if (hit.position != mount->hit.position) continue;
      mount->hit = {hit.matched, hit.position, mount->hit.tier, hit.gap};
      if (lookup.wants_tokens)
        mount->cached_tokens.assign(lookup.tokens.begin(), lookup.tokens.begin() + hit.position);
      return std::move(*mount);
    } catch (const Unavailable&) {
      declined = Gap::kNoCheckpoint;
    }
  }
  const Hit hit = peek(lookup);
  Mount mount = mount_from_memory(lookup);
  if (mount.hit.gap == Gap::kNoMemory) declined = Gap::kNoMemory;
  mount.hit.matched = hit.matched;
  mount.hit.gap = declined.value_or(hit.gap);
  return mount;
}

}  // namespace reprise
