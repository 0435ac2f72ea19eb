#pragma once

// A radix tree over token ids. No edge crosses a page boundary, so each node has one KV page, and a
// checkpoint stands at a node's end.

#include <compare>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>

#include "runtime/cache/block_store.h"
#include "runtime/cache/hit.h"
#include "runtime/cache/payoff.h"

namespace reprise {

struct CacheNode;

/// The lowest is evicted first. Among equals that is the deepest, so a tree is cut from its leaves.
struct Rank {
  double score = 0;
  int32_t minus_position = 0;
  bool is_page = false;
  uint64_t serial = 0;

  auto operator<=>(const Rank&) const = default;
};

struct CacheEntry;

struct Ranked {
  /// The rank may change in place as long as the set's order does not.
  mutable Rank rank;
  CacheEntry* entry = nullptr;

  bool operator<(const Ranked& other) const { return rank < other.rank; }
};

/// What is demoted and evicted as one: a node's page, or its checkpoint.
struct CacheEntry {
  CacheNode* node = nullptr;
  std::vector<Held> blocks;
  /// kNone while the entry is not ranked, as one without blocks never is.
  Tier tier = Tier::kNone;
  Rank rank;
  std::set<Ranked>::iterator place;
};

/// What resuming at a node's end takes besides pages. Its blocks are the open rows, the window rows
/// and then any state.
struct Checkpoint : CacheEntry {
  Reason reason = Reason::kTail;
  /// See Prefix::floor.
  int32_t floor = 0;
  /// How many requests have resumed here.
  int32_t mounts = 0;
  /// The cache's clock when the checkpoint was last on a request's path.
  double used_at = 0;
  /// The same for its last mount.
  double mounted_at = 0;
  /// The tokens that a mount saves, beyond the checkpoint before it that others rely on.
  int32_t gain = 0;

  /// How many requests have parted from another's tokens here, or resumed here.
  int32_t visitors() const { return mounts + (reason == Reason::kFork ? 1 : 0); }
};

struct CacheNode {
  CacheNode* parent = nullptr;
  std::vector<TokenId> tokens;
  int32_t end = 0;
  /// Each child goes by its first token.
  std::map<TokenId, std::unique_ptr<CacheNode>> children;
  /// The first token of the child that was on a request's path last.
  TokenId latest_child = kNoToken;
  /// The length of the shortest prompt that ended within this node.
  std::optional<int32_t> prompt_end;

  /// The page's rows are valid up to `end`. It has no block if the model has no paged planes.
  CacheEntry page;
  std::optional<Checkpoint> checkpoint;
  /// Of its checkpoint, if that is a boundary or more. It stays when the checkpoint is dropped.
  std::optional<Purpose> purpose;
  /// The first tokens of an answer that went on from here, and was dropped.
  std::vector<TokenId> lost_answer;
  /// The log-probabilities of the node's first tokens, as far as they have been scored.
  std::vector<ScoredToken> scores;
  /// The node's end is a point that the ColdStore should keep.
  bool is_lasting = false;
  /// The node's key in the queue of points to save, or 0 if it is not queued.
  uint64_t unsaved = 0;
  /// See PageEvent. It is set if the node ends a page, and somebody watches.
  uint64_t page_hash = 0;

  int32_t start() const { return end - static_cast<int32_t>(tokens.size()); }
  CacheNode* child(TokenId first) const;
  /// How many of its tokens `rest` starts with.
  int32_t shared_with(std::span<const TokenId> rest) const;
};

/// The nodes below a root that a sequence runs through. It may leave the last one early.
struct CachePath {
  std::vector<CacheNode*> nodes;
  int32_t matched = 0;
};

/// The longest match of `tokens` below `root`. It compares tokens, never hashes.
CachePath match(const CacheNode& root, std::span<const TokenId> tokens);

CacheNode& add_child(CacheNode& parent, std::span<const TokenId> tokens);

/// Cuts `node` at `position`, and returns the new upper part, which shares the page and is
/// unranked.
CacheNode& split(CacheNode& node, int32_t position);

/// Removes a node and all below it, calling `visit` on each first.
void remove_subtree(CacheNode& node, const std::function<void(CacheNode&)>& visit);

/// Returns the nodes below `root`. Throws an Error if the tree is malformed, or a node does not
/// have exactly the blocks that `layout` calls for.
std::vector<const CacheNode*> check_tree(const CacheNode& root, const StateLayout& layout);

}  // namespace reprise
