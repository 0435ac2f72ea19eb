#include "runtime/cache/disk/index.h"

#include <algorithm>
#include <cstring>
#include <unordered_set>

namespace reprise::disk {

size_t Index::KeyHash::operator()(const Key& key) const {
  size_t hash = 0;
  std::memcpy(&hash, key.data(), sizeof(hash));
  return hash;
}

template <typename Visit>
void Index::for_each_key(const Listed& entry, const Visit& visit) {
  if (!entry.envelope) return;
  const Envelope& envelope = *entry.envelope;
  ByKey& table = by_key_[static_cast<size_t>(envelope.kind)];
  Key key = envelope.prefix;
  if (envelope.kind != Kind::kPages) return visit(table, key, 0);
  for (int32_t i = 0; i < std::ssize(envelope.tokens) / kPageRows; ++i) {
    key = key_after(key, std::span(envelope.tokens).subspan(i * kPageRows, kPageRows));
    visit(table, key, i);
  }
}

const Listed& Index::add(Listed listed) {
  remove(listed.name);
  const Listed& entry = entries_.emplace_back(std::move(listed));
  by_name_[entry.name] = std::prev(entries_.end());
  bytes_ += entry.bytes;
  for_each_key(entry, [&](ByKey& table, const Key& key, int32_t index) {
    table.emplace(key, Page{&entry, index});
  });
  return entry;
}

void Index::remove(const std::string& name) {
  const auto found = by_name_.extract(name);
  if (found.empty()) return;
  const Listed& entry = *found.mapped();
  for_each_key(entry, [&](ByKey& table, const Key& key, int32_t) {
    auto each = table.equal_range(key).first;
    while (each->second.entry != &entry) ++each;
    table.erase(each);
  });
  bytes_ -= entry.bytes;
  entries_.erase(found.mapped());
}

void Index::touch(const Listed& entry, int64_t used) {
  const auto place = by_name_.at(entry.name);
  place->used = used;
  entries_.splice(entries_.end(), entries_, place);
}

const Listed* Index::named(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found != by_name_.end() ? &*found->second : nullptr;
}

std::optional<Index::Page> Index::page(const Key& key) const {
  const ByKey& pages = by_key_[static_cast<size_t>(Kind::kPages)];
  const auto found = pages.find(key);
  return found != pages.end() ? std::optional(found->second) : std::nullopt;
}

const Listed* Index::state(const Key& key) const {
  const ByKey& states = by_key_[static_cast<size_t>(Kind::kState)];
  const auto found = states.find(key);
  return found != states.end() ? found->second.entry : nullptr;
}

std::vector<const Listed*> Index::tails(const Key& key) const {
  std::vector<const Listed*> all;
  for (auto [each, end] = by_key_[static_cast<size_t>(Kind::kTail)].equal_range(key); each != end;
       ++each)
    all.push_back(each->second.entry);
  return all;
}

bool Index::has_room(const Quota& quota, uint64_t bytes, int64_t entries) const {
  return bytes_ + bytes <= quota.bytes && std::ssize(entries_) + entries <= quota.entries;
}

bool Index::has_state(const Envelope& envelope) const {
  if (envelope.floor < kChunkRows ||
      std::ranges::count(envelope.parts, PartKind::kConvRow, &Part::kind) == 0)
    return true;
  if (envelope.floor >= envelope.start) return state(envelope.prefix) != nullptr;
  // It is the state before the last whole page.
  const std::optional<Page> last = page(envelope.prefix);
  if (!last) return false;
  const Envelope& pages = *last->entry->envelope;
  Key key = pages.prefix;
  for (int32_t i = 0; i < last->index; ++i)
    key = key_after(key, std::span(pages.tokens).subspan(i * kPageRows, kPageRows));
  return state(key) != nullptr;
}

std::vector<std::string> Index::orphans() const {
  std::vector<const Listed*> by_start;
  for (const Listed& entry : entries_) {
    if (entry.envelope) by_start.push_back(&entry);
  }
  std::ranges::sort(by_start, {}, [](const Listed* entry) { return entry->envelope->start; });
  std::unordered_set<const Listed*> reached;
  std::vector<std::string> names;
  for (const Listed* entry : by_start) {
    const auto [first, end] =
        by_key_[static_cast<size_t>(Kind::kPages)].equal_range(entry->envelope->prefix);
    const bool has_pages =
        entry->envelope->start == 0 || std::any_of(first, end, [&](const auto& each) {
          return reached.contains(each.second.entry);
        });
    if (has_pages && has_state(*entry->envelope)) {
      reached.insert(entry);
    } else {
      names.push_back(entry->name);
    }
  }
  return names;
}

}  // namespace reprise::disk
