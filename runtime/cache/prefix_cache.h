#pragma once

#include <string>

#include "runtime/cache/cache_map.h"
#include "runtime/cache/cold_tiers.h"
#include "runtime/cache/page_event.h"
#include "runtime/cache/ranking.h"
#include "runtime/state/prefix.h"

namespace reprise {

struct CacheSettings {
  /// The budgets of the two tiers.
  uint64_t device_bytes = 0;
  uint64_t ram_bytes = 0;
  Ladder ladder;
  /// A prompt that parts from another conversation sooner than this mounts nothing.
  int32_t shortest_match = 1;
  /// What the bits depend on besides the tokens. With a salt they make a tree's key.
  std::string model;
  std::string kv_format = "bf16";
  /// Slabs up to this size are pinned or copied within a millisecond, so a step may wait for them.
  uint64_t brief_slab_bytes = 4 << 20;
  /// The most that may be on its way to RAM. What would come on top of it is dropped.
  uint64_t most_leaving_bytes = uint64_t{2} << 30;
};

/// A request for the longest cached prefix of `tokens`.
struct Lookup {
  std::string_view salt;
  std::span<const TokenId> tokens;
  /// The first position whose logits are needed. Nothing above it is mounted.
  int32_t limit = 0;
  /// The caller has this many tokens already, so no shorter prefix is mounted.
  int32_t above = 0;
  /// If set, each mounted token needs a stored score with this many likeliest tokens.
  std::optional<int32_t> scores;
  /// Asks for the cache's own copy of the path's tokens, in Mount::cached_tokens.
  bool wants_tokens = false;
  /// See Inquiry.
  bool insists = false;
};

/// A cached prefix, on the device.
struct Mount {
  Hit hit;
  /// It may be continued once its `arrival` has happened, or `settle` has been called.
  Prefix prefix;
  uint64_t arrival = 0;
  /// The scores of tokens 1 to `hit.position`, if the lookup asked for them.
  std::vector<ScoredToken> scores;
  std::vector<TokenId> cached_tokens;
};

/// A point to resume from, and why it is stored.
struct Kept {
  Reason reason;
  Prefix prefix;
};

/// Part of a sequence that a step has computed, and whose logits were finite.
struct Deposit {
  std::string_view salt;
  /// All of the sequence that is known, computed or not.
  std::span<const TokenId> tokens;
  /// The points to store, the shortest first.
  std::span<const Kept> kept;
  /// The position of the prompt's last token. Checkpoints below it end earlier turns.
  int32_t turn_start = 0;
  /// The scores of tokens 1 onwards, as far as there are any.
  std::span<const ScoredToken> scores;
  /// The boundaries whose checkpoints a ColdStore should have.
  std::span<const int32_t> lasting_boundaries;
  /// The prompt's last message boundary, whose checkpoint is valued as an end of this turn.
  int32_t latest_boundary = 0;
};

/// Keeps prefixes of sequences on the device and in RAM, within two budgets. What it decides
/// depends on the order of its calls alone, as long as its copies and saves keep up. The heap and
/// the copier must outlive it.
class PrefixCache {
 public:
  PrefixCache(Heap& heap, CacheSettings settings, Copier* copier = nullptr);
  PrefixCache(const PrefixCache&) = delete;
  PrefixCache& operator=(const PrefixCache&) = delete;
  ~PrefixCache();

  /// What `mount` would find. It changes nothing, and sets the tier only if that is cold.
  Hit peek(const Lookup& lookup) const {
    return cold_hit(lookup, best_hit(path_of(lookup.salt, lookup.tokens), lookup));
  }
  /// How many tokens `mount` would give without copying a block; 0 if it would copy any.
  int32_t tokens_on_device(const Lookup& lookup) const;
  /// Has the ColdStore read what `mount` would take from it. Returns false if `mount` would still
  /// wait for that, and then it should be asked again later.
  bool prefetch(const Lookup& lookup);
  /// The deepest point to resume from, brought to the device.
  Mount mount(const Lookup& lookup);
  /// Adds the deposit's points, and then evicts down to the budgets.
  void store(const Deposit& deposit);

  /// Adds a tier below all others. What is free, and so what is kept, then also depends on its
  /// speed.
  void use_cold_store(ColdStore& cold);
  /// Starts the queued saves to the ColdStore: all if the device is idle, and else one at a time.
  void save(bool is_idle);
  /// Starts them all. The result is ready once the shared tier has them; without one it is empty.
  std::shared_future<void> hand_over();
  bool has_cold_store() const { return !cold_.empty(); }
  /// Null if that tier is off.
  const ColdStore* cold_store(Tier tier) const { return cold_.of(tier); }
  /// The shared tier keeps only checkpoints at the ends of pages.
  bool wants_page_ends() const { return needs_checkpoints() && cold_.of(Tier::kRemote) != nullptr; }
  bool is_saving() { return cold_.is_saving(); }
  void note_prefill(int32_t tokens, double seconds) {
    for (ColdStore* cold : cold_) cold->note_prefill(tokens, seconds);
  }

  /// Whether saves hold so much that has left the cache that it is over its budget. No request
  /// should then be mounted.
  bool is_behind();

  /// The housekeeping between two steps, which waits for nothing. `is_alone` says that at most one
  /// request is pending, which may then wait where the cache would otherwise lose something.
  void tend(bool is_alone);
  /// Call when no request is left. It evicts what mounts have put over the budget, and saves all.
  void rest();
  /// See BlockStore::settle.
  bool settle() { return store_.settle(); }
  /// Of a Mount, as of the last `tend`.
  bool has_arrived(uint64_t arrival) const { return store_.has_arrived(arrival); }
  /// It covers every mount so far.
  uint64_t latest_arrival() const { return store_.latest_arrival(); }
  /// Frees some device memory for a step that ran out. Returns false if the cache holds none.
  bool give_way();
  /// Saves what is queued, evicts everything, and waits for the ColdStore.
  void clear();

  /// How many checkpoints a step of `rows` rows can store without anything having to wait.
  int64_t room_for_checkpoints(int32_t rows) const;
  /// Whether a checkpoint that is no fork or end would stay, if it were stored now. If not, it
  /// counts as lost.
  bool takes(Mark mark);
  /// With paged planes alone a sequence resumes anywhere, and only its end need be stored.
  bool needs_checkpoints() const { return heap_.layout().needs_checkpoints(); }
  const Ladder& ladder() const { return settings_.ladder; }
  uint64_t device_bytes() const { return store_.device_bytes(); }
  uint64_t ram_bytes() const { return store_.ram_bytes(); }
  /// All that has come back from RAM so far.
  uint64_t promoted_bytes() const { return store_.promoted_bytes(); }
  /// The pages and checkpoints that have been dropped for lack of memory.
  int64_t evictions() const { return evictions_; }

  CacheMap map(std::string_view salt) const;

  /// Set it before the first deposit. It must not call the cache.
  void watch_pages(std::function<void(const PageEvent&)> watcher) { on_page_ = std::move(watcher); }

  /// Throws an Error if the trees, the eviction orders, the reference counts, the byte counts, the
  /// budgets or the queue of saves disagree. It visits every block, so it is for tests.
  void check_invariants() const;

 private:
  /// A prefix that the ColdStore is filling.
  struct Restore {
    bool serves(const Lookup& lookup) const;

    std::string salt;
    std::vector<TokenId> tokens;
    Mount mount;
    ColdStore* source = nullptr;
    /// It had ended at the last `tend`, so its request has had the chance to take it.
    bool is_due = false;
  };

  std::string key_of(std::string_view salt) const;
  CachePath path_of(std::string_view salt, std::span<const TokenId> tokens) const;
  Hit best_hit(const CachePath& path, const Lookup& lookup) const;
  Mount mount_from_memory(const Lookup& lookup);
  void assemble(const CachePath& path, Mount& mount);
  bool make_room_for_mount(int32_t position);

  CacheNode& grow(CacheNode& from, const Deposit& deposit, const Prefix& prefix);
  void announce(CacheNode& node, const Deposit& deposit);
  void attach(CacheNode& node, const Kept& kept, const Deposit& deposit);

  void name_purpose(CacheNode& node, const Deposit& deposit);
  void credit(const Lookup& lookup);
  void note_loss(const CacheNode& node);
  void set_aside(CacheNode& fork);
  void age(const CachePath& path, const Deposit& deposit);
  void touch(const CachePath& path, int32_t end);
  double page_score() const;
  double worth_of(Mark mark) const;
  double worth_of(const Checkpoint& checkpoint) const;
  double score_of(const Checkpoint& checkpoint, double most_worth) const;
  bool pays_for_ram(Mark mark) const;

  Hit cold_hit(const Lookup& lookup, Hit hit) const;
  Prefix start_of_restore(const CachePath& path, int32_t position);
  Mount mount_from_any_tier(const Lookup& lookup);
  std::optional<Gap> begin_restore(const Lookup& lookup, bool is_chosen);
  std::optional<Mount> finish_restore();
  void keep_restore();
  void mark_unsaved(CacheNode& node, Reason reason, const Deposit& deposit);
  void mark_page_end_before(CacheNode& node);
  void save_again(CacheNode& node);
  void save(CacheNode& end);
  void save_all_from(CacheNode& top);

  void drop(CacheEntry& entry);
  bool has_brief_slabs() const { return heap_.layout().slab_bytes() <= settings_.brief_slab_bytes; }
  /// Whether an entry that leaves the device now can go to RAM without a wait.
  bool can_demote() const;
  bool evict_lowest(bool may_demote);
  /// Without `may_wait`, what cannot go to RAM at once is dropped.
  void trim(uint64_t device_bytes, bool may_wait = false);

  Heap& heap_;
  CacheSettings settings_;
  Copier* copier_;
  BlockStore store_;
  Ranking ranking_;
  Payoff payoff_;
  bool is_alone_ = true;
  /// One tree for each salt, by `key_of`, and the way back from a root to its key.
  std::map<std::string, CacheNode> roots_;
  std::map<const CacheNode*, std::string> keys_;
  /// A logical clock, whose unit is one doubling of an entry's worth. See `touch`.
  double clock_ = 0;
  uint64_t touches_ = 0;
  /// The store's promoted bytes when the device was last trimmed to its budget.
  uint64_t promoted_at_trim_ = 0;
  int64_t evictions_ = 0;
  std::function<void(const PageEvent&)> on_page_;
  ColdTiers cold_;
  /// The queue of points to save to the ColdStore, the oldest first.
  std::map<uint64_t, CacheNode*> unsaved_;
  uint64_t marks_ = 0;
  std::optional<Restore> restore_;
};

}  // namespace reprise
