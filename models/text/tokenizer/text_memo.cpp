#include "models/text/tokenizer/text_memo.h"

#include <utility>

namespace reprise {
namespace {

/// Less is tokenised about as quickly as it is found.
constexpr size_t kLeastBytes = 32;

std::string key_of(uint64_t scope, std::string_view text) {
  return std::string(reinterpret_cast<const char*>(&scope), sizeof(scope)).append(text);
}

}  // namespace

bool TextMemo::recall(uint64_t scope, std::string_view text, std::vector<int32_t>& ids) {
  if (text.size() < kLeastBytes) return false;
  const std::string key = key_of(scope, text);
  const std::scoped_lock lock(mutex_);
  if (const auto found = newer_.find(key); found != newer_.end()) {
    ids.insert(ids.end(), found->second.begin(), found->second.end());
    return true;
  }
  Entries::node_type entry = older_.extract(key);
  if (entry.empty()) return false;
  ids.insert(ids.end(), entry.mapped().begin(), entry.mapped().end());
  add(std::move(entry.key()), std::move(entry.mapped()));
  return true;
}

void TextMemo::keep(uint64_t scope, std::string_view text, std::span<const int32_t> ids) {
  if (text.size() < kLeastBytes) return;
  const std::scoped_lock lock(mutex_);
  add(key_of(scope, text), {ids.begin(), ids.end()});
}

void TextMemo::add(std::string key, std::vector<int32_t> ids) {
  constexpr size_t kEntryBytes = 128;
  const size_t bytes = kEntryBytes + key.size() + ids.size() * sizeof(int32_t);
  if (bytes > most_bytes_ / 2) return;
  if (newer_bytes_ + bytes > most_bytes_ / 2) {
    older_ = std::exchange(newer_, {});
    newer_bytes_ = 0;
  }
  if (newer_.emplace(std::move(key), std::move(ids)).second) newer_bytes_ += bytes;
}

}  // namespace reprise
