#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

namespace reprise {

/// Keeps the ids of recent stretches of text between added tokens, so that a conversation which is
/// sent again costs little more than its new messages. It serves one tokenizer, and any threads.
class TextMemo {
 public:
  explicit TextMemo(size_t most_bytes = 32 << 20) : most_bytes_(most_bytes) {}

  /// Appends the ids, if they are kept. Scopes share nothing, so a hit's speed gives nothing away.
  bool recall(uint64_t scope, std::string_view text, std::vector<int32_t>& ids);
  void keep(uint64_t scope, std::string_view text, std::span<const int32_t> ids);

 private:
  using Entries = std::unordered_map<std::string, std::vector<int32_t>>;

  void add(std::string key, std::vector<int32_t> ids);

  size_t most_bytes_;
  std::mutex mutex_;
  /// When the newer half is full it becomes the older. A hit moves an entry back.
  Entries newer_;
  Entries older_;
  size_t newer_bytes_ = 0;
};

}  // namespace reprise
