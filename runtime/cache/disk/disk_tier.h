#pragma once

#include <deque>
#include <unordered_map>

#include "runtime/cache/disk/block_memory.h"
#include "runtime/cache/disk/payload.h"
#include "runtime/cache/disk/route.h"
#include "runtime/cache/disk/transfer.h"
#include "runtime/cache/rate.h"

namespace reprise::disk {

struct TierSettings {
  Quota quota;
  bool always_restores = false;
  /// What new entries carry.
  Identity identity;
  /// The same model's identity as an earlier release wrote it, or empty if it had none. If set, the
  /// keys derive from it, and entries that carry it are used too.
  Identity released_identity;
  /// If set, it answers ColdStore::beats_reading in place of the rates that the tier measures.
  std::function<bool(uint64_t bytes, int32_t tokens)> beats_reading;
};

/// Keeps snapshots as entries in a BlobStore, within a quota. It must be the store's only writer.
class DiskTier final : public ColdStore {
 public:
  /// Removes what is damaged, and what is past the quota. `memory` may be null if the store has no
  /// lanes. The store, the heap and the memory must outlive the tier.
  DiskTier(BlobStore& store, Heap& heap, BlockMemory* memory, TierSettings settings);
  /// Waits for every save.
  ~DiskTier() override;

  Tier tier() const override { return Tier::kDisk; }
  void save(const Snapshot& snapshot) override;
  bool is_saving() override;
  bool await_save() override;
  uint64_t overdue_bytes() const override;
  ColdHit find(std::string_view salt, std::span<const TokenId> tokens,
               int32_t limit) const override;
  bool is_unwritten(std::string_view salt, std::span<const TokenId> tokens) const override;
  bool begin_restore(std::string_view salt, std::span<const TokenId> tokens,
                     Prefix& prefix) override;
  bool is_restoring() const override { return download_->is_running(); }
  bool finish_restore() override;
  void abandon_restore() noexcept override { download_.reset(); }
  bool beats_reading(uint64_t bytes, int32_t tokens) override;
  void note_prefill(int32_t tokens, double seconds) override;

  /// Throws an Error if the index, the quota or the pending writes disagree. It is for tests.
  void check_invariants() const;

  /// It includes the entries that are yet to be written.
  const Index& index() const { return index_; }
  /// The size of all blocks that have been restored so far.
  uint64_t restored_bytes() const { return counts_.read_bytes; }

 private:
  /// An entry on its way to the store, whose thread fills in the checksums.
  struct Upload {
    std::string name;
    Envelope envelope;
    std::vector<Extent> extents;
  };

  /// A batch that the store has been given, with all that it refers to.
  struct Pending {
    std::vector<Upload> uploads;
    /// The blocks, which must not be reused, with their sizes. Only the tier's thread may release
    /// them.
    std::vector<std::pair<BlockRef, uint64_t>> held;
    /// Waits until the blocks have been computed.
    std::function<void()> await_blocks;
    std::future<size_t> published;
  };

  /// The entries that hold a snapshot, with each before those that need it.
  struct SavePlan {
    /// Null stands for the next of `missing`.
    std::vector<const Listed*> path;
    std::vector<Listed> missing;
    /// The blocks of each missing entry, in the order of its payload.
    std::vector<std::vector<Place>> places;
  };

  void open();
  /// The first thing in which an entry is not this model's; empty if it is usable.
  std::string difference_in(const Listed& listed) const;
  Key root_of(std::string_view salt) const;
  Route route_of(std::string_view salt, std::span<const TokenId> tokens, int32_t limit) const;
  std::byte* address_of(const Place& place) const;

  SavePlan plan_save(const Snapshot& snapshot) const;
  void plan_entry(SavePlan& plan, Envelope envelope, std::vector<Place> places,
                  std::vector<Key> page_keys = {}) const;
  bool fits_quota(const SavePlan& plan, int64_t tokens);
  std::unique_ptr<Pending> prepare_uploads(const SavePlan& plan) const;

  /// Gives the entries the latest times of use, with the first as the very latest.
  void touch(std::span<const Listed* const> entries, Batch& batch);
  void evict_to_quota(Batch& batch);
  void submit(Batch batch, std::unique_ptr<Pending> pending = std::make_unique<Pending>());

  BlobStore& store_;
  Heap& heap_;
  BlockMemory* memory_;
  TierSettings settings_;
  /// One for each of the store's lanes.
  std::vector<std::unique_ptr<Lane>> lanes_;
  Index index_;
  /// The oldest comes first.
  std::deque<std::unique_ptr<Pending>> pending_;
  /// How many pending uploads have each name.
  std::unordered_map<std::string, int32_t> unwritten_;
  /// The restore that has begun.
  std::unique_ptr<Download> download_;
  int64_t last_use_ = 0;
  bool has_warned_of_size_ = false;
  Rate bytes_read_;
  Rate tokens_computed_;
};

}  // namespace reprise::disk
