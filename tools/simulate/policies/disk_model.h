#pragma once

#include <list>
#include <unordered_map>

#include "runtime/cache/cold_store.h"
#include "tools/simulate/policies/policy.h"

namespace reprise::simulate {

/// The books of a disk tier that keeps up with its writes: the entries of disk::DiskTier, its quota
/// and its order of use, with no file. Each token must be its position's owner, so that it names
/// the whole prefix and nothing need be hashed.
class DiskModel final : public ColdStore {
 public:
  /// Adds what it restores to `fetch`.
  DiskModel(Heap& heap, const Setting& setting, Fetch& fetch);

  void save(const Snapshot& snapshot) override;
  bool is_saving() override { return false; }
  bool await_save() override { return false; }
  ColdHit find(std::string_view salt, std::span<const TokenId> tokens,
               int32_t limit) const override;
  bool restore(std::string_view salt, std::span<const TokenId> tokens, Prefix& prefix) override;
  bool beats_reading(uint64_t bytes, int32_t tokens) override;
  void note_prefill(int32_t, double) override {}

 private:
  /// Of a prefix.
  using Key = uint64_t;
  enum class Kind : uint8_t { kPages, kState, kTail };

  struct Entry {
    Kind kind;
    int32_t start;
    std::vector<TokenId> tokens;
    int32_t floor = 0;
    uint64_t bytes = 0;
    /// Pages go by their ends, a state by its position and a tail by its start.
    std::vector<Key> keys;
  };
  using Link = std::list<Entry>::iterator;
  using Table = std::unordered_multimap<Key, Link>;

  struct Route : ColdHit {
    /// One for each page.
    std::vector<Link> pages;
    std::optional<Link> tail;
    std::optional<Link> state;
  };

  static Key key_of(std::span<const TokenId> tokens, int32_t length);
  static Key key_of_tail(std::span<const TokenId> tokens, int32_t start);
  uint64_t bytes_of(BlockKind kind) const { return heap_.layout().block_bytes(kind); }
  bool is_recurrent() const { return bytes_of(BlockKind::kState) != 0; }
  Table& table_of(Kind kind) { return tables_[static_cast<size_t>(kind)]; }
  const Table& table_of(Kind kind) const { return tables_[static_cast<size_t>(kind)]; }
  std::optional<Link> entry_at(Kind kind, Key key) const;

  Route route_of(std::span<const TokenId> tokens, int32_t limit) const;
  void try_tails(Route& route, std::span<const TokenId> tokens, int32_t start, Key key,
                 int32_t limit) const;
  /// Of the snapshot, in order. Those that are not on the disk yet are put into `added`.
  std::vector<Link> entries_for(const Snapshot& snapshot, std::list<Entry>& added) const;
  /// The first becomes the most recently used.
  void touch(std::span<const Link> path);
  void remove_oldest();

  Heap& heap_;
  Fetch& fetch_;
  uint64_t most_bytes_;
  int64_t most_entries_;
  bool always_restores_;
  std::function<bool(uint64_t, int32_t)> beats_reading_;
  /// The least recently used comes first.
  std::list<Entry> entries_;
  std::array<Table, 3> tables_;
  uint64_t bytes_ = 0;
};

}  // namespace reprise::simulate
