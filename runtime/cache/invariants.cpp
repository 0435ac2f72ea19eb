// Recomputes what the cache keeps incrementally from its trees, and compares the two.

#include <algorithm>

#include "runtime/cache/invariant.h"
#include "runtime/cache/prefix_cache.h"

namespace reprise {
namespace {

void check_page(const CacheNode& node, const StateLayout& layout) {
  const std::vector<Held>& blocks = node.page.blocks;
  invariant(node.page.node == &node, "the page at {} belongs to another node", node.end);
  invariant(blocks.size() == (layout.has(BlockKind::kPage) ? 1U : 0U),
            "the node at {} has {} pages", node.end, blocks.size());
  if (blocks.empty()) return;
  const BlockRef& page = blocks[0]->device ? blocks[0]->device : blocks[0]->ram;
  const int32_t rows = (node.end - 1) % kPageRows + 1;
  invariant(blocks[0]->kind == BlockKind::kPage && page && page->filled >= rows,
            "the page at {} lacks some of its {} rows", node.end, rows);
}

void check_checkpoint(const CacheNode& node, const StateLayout& layout) {
  const Checkpoint& checkpoint = *node.checkpoint;
  invariant(layout.needs_checkpoints(), "the node at {} has a checkpoint for no use", node.end);
  invariant(checkpoint.node == &node, "the checkpoint at {} belongs to another node", node.end);
  invariant(checkpoint.floor >= 0 && checkpoint.floor <= node.end,
            "the checkpoint at {} has its floor at {}", node.end, checkpoint.floor);
  std::vector<BlockKind> expected;
  for (const BlockKind rows : {BlockKind::kOpenRow, BlockKind::kWindowRow}) {
    if (layout.has(rows))
      expected.insert(expected.end(), node.end - layout.first_row(rows, checkpoint.floor), rows);
  }
  if (layout.has(BlockKind::kState) && checkpoint.floor >= kChunkRows)
    expected.push_back(BlockKind::kState);
  invariant(std::ranges::equal(checkpoint.blocks, expected, {}, &StoredBlock::kind),
            "the {} blocks of the checkpoint at {} are not the {} that resuming takes",
            checkpoint.blocks.size(), node.end, expected.size());
}

void check_node(const CacheNode& node, const CacheNode& parent, TokenId first,
                const StateLayout& layout) {
  invariant(node.parent == &parent, "the node at {} has the wrong parent", node.end);
  invariant(!node.tokens.empty() && node.tokens[0] == first,
            "the node at {} does not start with its key, {}", node.end, first);
  invariant(node.start() == parent.end, "a node starts at {}, and its parent ends at {}",
            node.start(), parent.end);
  invariant(node.start() / kPageRows == (node.end - 1) / kPageRows,
            "the node from {} to {} crosses a page boundary", node.start(), node.end);
  invariant(node.scores.size() <= node.tokens.size(), "the node at {} has {} scores for {} tokens",
            node.end, node.scores.size(), node.tokens.size());
  invariant(!layout.needs_checkpoints() || node.checkpoint || !node.children.empty(),
            "the leaf at {} has no checkpoint", node.end);
  check_page(node, layout);
  if (node.checkpoint) check_checkpoint(node, layout);
}

/// Checks each block's counts against the entries that refer to it, and returns each block once.
std::vector<const StoredBlock*> check_users(std::span<const CacheEntry* const> entries) {
  struct Users {
    int64_t references = 0;
    int64_t all = 0;
    int32_t on_device = 0;
  };
  std::map<const StoredBlock*, Users> users;
  for (const CacheEntry* entry : entries) {
    for (const Held& block : entry->blocks) {
      Users& own = users[block.get()];
      own.references = block.use_count();
      ++own.all;
      own.on_device += entry->tier == Tier::kDevice ? 1 : 0;
    }
  }
  std::vector<const StoredBlock*> blocks;
  for (const auto& [block, counted] : users) {
    invariant(counted.references == counted.all, "a block has {} references, and {} entries use it",
              counted.references, counted.all);
    invariant(block->device_users == counted.on_device,
              "a block counts {} users on the device, and has {}", block->device_users,
              counted.on_device);
    blocks.push_back(block);
  }
  return blocks;
}

}  // namespace

std::vector<const CacheNode*> check_tree(const CacheNode& root, const StateLayout& layout) {
  invariant(root.parent == nullptr && root.end == 0, "a root ends at {}", root.end);
  invariant(!root.children.empty(), "a tree is empty");
  std::vector<const CacheNode*> nodes = {&root};
  for (size_t next = 0; next < nodes.size(); ++next) {
    const CacheNode& parent = *nodes[next];
    for (const auto& [first, child] : parent.children) {
      check_node(*child, parent, first, layout);
      nodes.push_back(child.get());
    }
  }
  nodes.erase(nodes.begin());
  return nodes;
}

void Ranking::check_invariants(std::span<const CacheEntry* const> entries) const {
  std::map<const CacheEntry*, std::pair<Tier, const Ranked*>> places;
  for (const auto& [tier, order] : {std::pair(Tier::kDevice, &device_), {Tier::kRam, &ram_}}) {
    // `rescore` changes ranks in place, where the set cannot see it.
    invariant(std::is_sorted(order->begin(), order->end()), "the {} tier is out of order",
              name_of(tier));
    for (const Ranked& ranked : *order) places[ranked.entry] = {tier, &ranked};
  }
  size_t count = 0;
  for (const CacheEntry* entry : entries) {
    const int32_t end = entry->node->end;
    const auto found = places.find(entry);
    const Tier tier = found != places.end() ? found->second.first : Tier::kNone;
    invariant(entry->tier == tier, "an entry at {} is of the tier {}, and ranked in {}", end,
              name_of(entry->tier), name_of(tier));
    invariant(entry->blocks.empty() == (tier == Tier::kNone),
              "an entry at {} has {} blocks, and is ranked in {}", end, entry->blocks.size(),
              name_of(tier));
    if (tier == Tier::kNone) continue;
    const Ranked* place = found->second.second;
    invariant(&*entry->place == place && place->rank == entry->rank &&
                  entry->rank.minus_position == -end &&
                  entry->rank.is_page == (entry == &entry->node->page),
              "an entry at {} has another's rank", end);
    ++count;
  }
  invariant(count == device_.size() + ram_.size(), "{} entries are ranked, and the trees have {}",
            device_.size() + ram_.size(), count);
}

void BlockStore::check_invariants(std::span<const StoredBlock* const> blocks,
                                  bool lends_blocks) const {
  std::array<int64_t, kBlockKinds> on_device{};
  std::array<int64_t, kBlockKinds> in_ram{};
  for (const StoredBlock* block : blocks) {
    invariant((block->device == nullptr) != (block->ram == nullptr),
              "a block is in both heaps, or in neither");
    invariant(!block->device || block->device->record.lock().get() == block,
              "a block on the device does not lead back to its record");
    const auto kind = static_cast<size_t>(block->kind);
    if (block->ram) ++in_ram[kind];
    if (block->device && !block->is_streamed) ++on_device[kind];
  }
  uint64_t device_total = 0;
  uint64_t ram_total = 0;
  for (size_t index = 0; index < kBlockKinds; ++index) {
    const auto kind = static_cast<BlockKind>(index);
    invariant(on_device[index] <= device_.live_blocks(kind),
              "it has {} blocks of kind {} on the device, whose heap has lent {}", on_device[index],
              index, device_.live_blocks(kind));
    const int64_t lent = ram_.live_blocks(kind);
    invariant(lends_blocks ? in_ram[index] <= lent : in_ram[index] == lent,
              "it has {} blocks of kind {} in RAM, whose heap has lent {}", in_ram[index], index,
              lent);
    device_total += on_device[index] * bytes_of(kind);
    ram_total += in_ram[index] * bytes_of(kind);
  }
  invariant(device_total == device_bytes_, "it has {} bytes on the device, and counts {}",
            device_total, device_bytes_);
  invariant(ram_total == ram_bytes_, "it has {} bytes in RAM, and counts {}", ram_total,
            ram_bytes_);
}

void PrefixCache::check_invariants() const {
  invariant(keys_.size() == roots_.size(), "{} trees have {} keys", roots_.size(), keys_.size());
  std::vector<const CacheEntry*> entries;
  size_t marked = 0;
  for (const auto& [key, root] : roots_) {
    invariant(keys_.contains(&root) && keys_.at(&root) == key, "a tree has another's key");
    for (const CacheNode* node : check_tree(root, heap_.layout())) {
      entries.push_back(&node->page);
      if (node->checkpoint) entries.push_back(&*node->checkpoint);
      if (node->unsaved == 0) continue;
      ++marked;
      invariant(unsaved_.contains(node->unsaved) && unsaved_.at(node->unsaved) == node,
                "the node at {} is unsaved, and not in the queue", node->end);
      invariant(!cold_.empty() && node->is_lasting && (node->checkpoint || !needs_checkpoints()),
                "the node at {} is queued for saving, and cannot be saved", node->end);
    }
  }
  invariant(marked == unsaved_.size(), "{} nodes are queued for saving, and {} are unsaved",
            unsaved_.size(), marked);
  ranking_.check_invariants(entries);
  store_.check_invariants(check_users(entries), /*lends_blocks=*/!cold_.empty());
  invariant(ram_bytes() <= settings_.ram_bytes, "it has {} bytes in RAM; the budget is {}",
            ram_bytes(), settings_.ram_bytes);
  // A mount brings blocks to the device at once, and the next trim makes up for them.
  const uint64_t allowed = settings_.device_bytes + store_.promoted_bytes() - promoted_at_trim_;
  invariant(device_bytes() <= allowed, "it has {} bytes on the device; the budget allows {}",
            device_bytes(), allowed);
}

}  // namespace reprise
