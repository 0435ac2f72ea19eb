#include "runtime/cache/prefix_cache.h"

#include <algorithm>
#include <utility>

#include "kernels/support/format.h"
#include "runtime/cache/kept_scores.h"

namespace reprise {
namespace {

/// How many tokens have pages as large as one checkpoint.
double checkpoint_tokens_of(const StateLayout& layout) {
  const auto page = static_cast<double>(layout.block_bytes(BlockKind::kPage));
  const auto checkpoint = static_cast<double>(layout.checkpoint_bytes());
  return page > 0 && checkpoint > 0 ? kPageRows * checkpoint / page : 1024;
}

}  // namespace

PrefixCache::PrefixCache(Heap& heap, CacheSettings settings, Copier* copier)
    : heap_(heap),
      settings_(std::move(settings)),
      copier_(copier),
      store_(heap, settings_.ram_bytes, copier),
      ranking_(store_,
               [this](CacheEntry& entry) {
                 ++evictions_;
                 note_loss(*entry.node);
                 drop(entry);
               }),
      payoff_(checkpoint_tokens_of(heap.layout())) {
  const int32_t every = ladder().every;
  if (every < 0 || every % kChunkRows != 0) {
    fail("‹prompt_cache_state_every› is {}; it must be a multiple of {}, or 0", grouped(every),
         kChunkRows);
  }
}

PrefixCache::~PrefixCache() {
  // A store's lanes may still be writing to its blocks.
  if (restore_) restore_->source->abandon_restore();
  restore_.reset();
  // Saving can fail, so it is left to whoever calls `clear`.
  unsaved_.clear();
  clear();
}

// The salt is all that follows the first line, so it cannot pass for part of another field.
std::string PrefixCache::key_of(std::string_view salt) const {
  return text("model {} kv {}\n{}", settings_.model, settings_.kv_format, salt);
}

CacheMap PrefixCache::map(std::string_view salt) const {
  const auto root = roots_.find(key_of(salt));
  return root != roots_.end() ? map_of(root->second) : CacheMap();
}

CachePath PrefixCache::path_of(std::string_view salt, std::span<const TokenId> tokens) const {
  const auto root = roots_.find(key_of(salt));
  return root != roots_.end() ? match(root->second, tokens) : CachePath{};
}

void PrefixCache::store(const Deposit& deposit) {
  if (deposit.kept.empty()) return;
  store_.reap();
  const auto [root, is_new] = roots_.try_emplace(key_of(deposit.salt));
  if (is_new) keys_[&root->second] = root->first;
  CacheNode* node = &root->second;
  for (const Kept& kept : deposit.kept) {
    node = &grow(*node, deposit, kept.prefix);
    if (needs_checkpoints()) attach(*node, kept, deposit);
    mark_unsaved(*node, kept.reason, deposit);
  }
  const CachePath path = match(root->second, deposit.tokens.first(node->end));
  keep_scores(path, deposit.scores);
  age(path, deposit);
  touch(path, node->end);
  trim(settings_.device_bytes);
}

CacheNode& PrefixCache::grow(CacheNode& from, const Deposit& deposit, const Prefix& prefix) {
  const std::span<const TokenId> tokens = deposit.tokens.first(prefix.length);
  CacheNode* node = &from;
  while (node->end < prefix.length) {
    const auto rest = tokens.subspan(node->end);
    if (CacheNode* next = node->child(rest[0])) {
      const int32_t shared = next->shared_with(rest);
      node = node->end + shared == next->end ? next : &split(*next, node->end + shared);
      if (node != next) ranking_.add(node->page, next->page.tier, next->page.rank.score);
      continue;
    }
    set_aside(*node);
    const int32_t page = node->end / kPageRows;
    node = &add_child(*node,
                      rest.first(std::min<size_t>(rest.size(), kPageRows - node->end % kPageRows)));
    if (!prefix.pages.empty())
      node->page.blocks = {store_.adopt(prefix.pages[page], BlockKind::kPage)};
    ranking_.add(node->page, Tier::kDevice, 0);
    if (on_page_ && node->end % kPageRows == 0) announce(*node, deposit);
  }
  return *node;
}

void PrefixCache::announce(CacheNode& node, const Deposit& deposit) {
  const CacheNode* before = node.parent;
  while (before->end % kPageRows != 0) before = before->parent;
  PageEvent event{.tokens = deposit.tokens.subspan(before->end, kPageRows), .salt = deposit.salt};
  if (before->end > 0) event.parent = before->page_hash;
  event.hash = page_hash(event.parent.value_or(root_hash(deposit.salt)), event.tokens);
  node.page_hash = event.hash;
  on_page_(event);
}

void PrefixCache::attach(CacheNode& node, const Kept& kept, const Deposit& deposit) {
  if (node.checkpoint) {
    if (kept.reason <= node.checkpoint->reason) return;
    node.checkpoint->reason = kept.reason;
    return name_purpose(node, deposit);
  }
  const Prefix& prefix = kept.prefix;
  Checkpoint& checkpoint = node.checkpoint.emplace();
  checkpoint.node = &node;
  checkpoint.reason = kept.reason;
  checkpoint.floor = prefix.floor;
  checkpoint.blocks.reserve(prefix.open_rows.blocks.size() + prefix.window_rows.blocks.size() + 1);
  const auto add = [&](const BlockRef& block, BlockKind kind) {
    checkpoint.blocks.push_back(store_.adopt(block, kind));
  };
  for (const BlockRef& row : prefix.open_rows.blocks) add(row, BlockKind::kOpenRow);
  for (const BlockRef& row : prefix.window_rows.blocks) add(row, BlockKind::kWindowRow);
  if (prefix.state) add(prefix.state, BlockKind::kState);
  ranking_.add(checkpoint, Tier::kDevice, 0);
  name_purpose(node, deposit);
}

void PrefixCache::drop(CacheEntry& entry) {
  const auto unrank = [&](CacheNode& node) {
    ranking_.remove(node.page);
    if (node.checkpoint) ranking_.remove(*node.checkpoint);
    if (on_page_ && node.end % kPageRows == 0) on_page_({node.page_hash});
  };
  CacheNode* node = entry.node;
  const bool is_answer = node->purpose == Purpose::kAnswerEnd;
  if (&entry == &node->page) {
    save_all_from(*node);
    remove_subtree(*std::exchange(node, node->parent), unrank);
  } else {
    save(*node);
    ranking_.remove(entry);
    node->checkpoint.reset();
  }
  // Pages with no checkpoint after them can never be mounted.
  while (needs_checkpoints() && node->parent != nullptr && node->children.empty() &&
         !node->checkpoint) {
    constexpr int64_t kTelling = 4;
    const auto first = node->tokens.begin();
    if (is_answer)
      node->parent->lost_answer.assign(first,
                                       first + std::min(kTelling, node->tokens.end() - first));
    remove_subtree(*std::exchange(node, node->parent), unrank);
  }
  if (node->parent == nullptr && node->children.empty()) roots_.erase(keys_.extract(node).mapped());
}

void PrefixCache::clear() {
  keep_restore();
  save(/*is_idle=*/true);
  while (!roots_.empty()) drop(roots_.begin()->second.children.begin()->second->page);
  settle();
  while (cold_.await_save()) {
  }
}

int64_t PrefixCache::room_for_checkpoints(int32_t rows) const {
  const auto bytes_of = [&](BlockKind kind) { return static_cast<int64_t>(store_.bytes_of(kind)); };
  // Only some checkpoints have open rows, so each is charged for a quarter of a chunk.
  const int64_t each = static_cast<int64_t>(heap_.layout().checkpoint_bytes()) +
                       bytes_of(BlockKind::kOpenRow) * kChunkRows / 4 + 1;
  const int64_t for_the_step = bytes_of(BlockKind::kPage) * divide_up(rows, kPageRows) + 2 * each;
  const auto budgets = static_cast<int64_t>(settings_.device_bytes + settings_.ram_bytes);
  return std::min(static_cast<int64_t>(heap_.free_bytes()) - for_the_step, budgets) / each;
}

}  // namespace reprise
