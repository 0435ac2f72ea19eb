#pragma once

#include "runtime/cache/cold_store.h"
#include "runtime/cache/disk/index.h"
#include "runtime/cache/disk/writer.h"

namespace reprise::disk {

struct TierSettings {
  Quota quota;
  bool always_restores = false;
  Identity identity;
  /// Throws OutOfMemory.
  std::function<std::byte*(const Place&)> address_of;
};

/// Keeps snapshots in a locked folder. The device and the heap must outlive it.
class DiskTier final : public ColdStore {
 public:
  /// Removes what is damaged, and what is past the quota.
  DiskTier(Folder folder, Device& device, Heap& heap, TierSettings settings);
  /// Waits for every save.
  ~DiskTier() override;

  void save(const Snapshot& snapshot) override;
  bool is_saving() override;
  bool await_save() override;
  ColdHit find(std::string_view salt, std::span<const TokenId> tokens,
               int32_t limit) const override;
  bool restore(std::string_view salt, std::span<const TokenId> tokens, Prefix& prefix) override;
  bool beats_reading(uint64_t bytes, int32_t tokens) override;
  void note_prefill(int32_t tokens, double seconds) override;

  /// With the files that are yet to be written.
  uint64_t bytes() const { return index_.bytes(); }

 private:
  /// What the folder has of a sequence.
  struct Route : ColdHit {
    /// Of its first 0, 64, 128… tokens, as far as there are pages.
    std::vector<Key> keys;
    std::vector<Index::Page> pages;
    /// What resuming at `position` takes besides, if anything.
    const Listed* tail = nullptr;
    const Listed* state = nullptr;
  };

  /// A rate that follows its recent measurements. It is 0 before the first.
  struct Rate {
    void note(double amount, double elapsed);
    double per_second() const { return seconds > 0 ? total / seconds : 0; }

    double total = 0;
    double seconds = 0;
  };

  void open();
  bool is_recurrent() const;
  std::vector<Part> parts_for(const Envelope& envelope) const;
  Route route_of(std::string_view salt, std::span<const TokenId> tokens, int32_t limit) const;
  Route into_next_page(Route route, std::span<const TokenId> rest, int32_t limit) const;
  void add_missing(Changes& changes, Envelope envelope, std::span<const Place> places) const;
  /// Gives the entries the latest times, with the first as the very latest.
  void touch(std::span<const Listed* const> entries, Changes& changes);
  void absorb(const Changes& changes);

  Folder folder_;
  Device& device_;
  Heap& heap_;
  TierSettings settings_;
  Index index_;
  /// How often each name stands among the writer's additions.
  std::unordered_map<std::string, int32_t> unwritten_;
  int64_t last_use_ = 0;
  bool has_warned_of_size_ = false;
  Rate bytes_read_;
  Rate tokens_computed_;
  std::vector<Lane> read_lanes_;
  Writer writer_;
};

}  // namespace reprise::disk
