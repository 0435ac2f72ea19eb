#pragma once

#include <list>
#include <unordered_map>

#include "runtime/cache/disk/folder.h"

namespace reprise::disk {

struct Quota {
  uint64_t bytes = UINT64_MAX;
  int64_t entries = INT64_MAX;
};

/// The books of a folder: what each key leads to, and the order of use. It touches no file.
class Index {
 public:
  struct Page {
    const Listed* entry;
    int32_t index;
  };

  /// As the most recently used. One without an envelope only counts towards the quota.
  const Listed& add(Listed listed);
  /// Does nothing if there is none.
  void remove(const std::string& name);
  void set_checksums(const std::string& name, std::vector<uint64_t> checksums) {
    by_name_.at(name)->envelope->checksums = std::move(checksums);
  }
  void touch(const Listed& entry, int64_t used);

  const Listed* named(const std::string& name) const;
  /// The page that ends the sequence with this key.
  std::optional<Page> page(const Key& key) const;
  const Listed* state(const Key& key) const;
  std::vector<const Listed*> tails(const Key& key) const;

  /// The least recently used comes first.
  const std::list<Listed>& entries() const { return entries_; }
  uint64_t bytes() const { return bytes_; }
  /// Whether that much more is within the quota.
  bool has_room(const Quota& quota, uint64_t bytes = 0, int64_t entries = 0) const;
  /// Those that cannot be reached, since pages or a state before them are missing.
  std::vector<std::string> orphans() const;

 private:
  struct KeyHash {
    size_t operator()(const Key& key) const;
  };
  using ByKey = std::unordered_multimap<Key, Page, KeyHash>;

  /// Calls `visit(table, key, index)` for each key that leads to an entry.
  template <typename Visit>
  void for_each_key(const Listed& entry, const Visit& visit);
  /// Or needs none.
  bool has_state(const Envelope& envelope) const;

  std::list<Listed> entries_;
  std::unordered_map<std::string, std::list<Listed>::iterator> by_name_;
  /// By Kind.
  std::array<ByKey, kKindNames.size()> by_key_;
  uint64_t bytes_ = 0;
};

}  // namespace reprise::disk
