#pragma once

// The experts that tokens took, and how often other caches would have had them.

#include <filesystem>
#include <span>
#include <vector>

#include "runtime/executor/executor.h"

namespace reprise {

struct Routes {
  int32_t layers = 0;
  int32_t experts = 0;
  int32_t used = 0;
  /// By token, by layer and by slot.
  std::vector<int32_t> taken;

  int32_t of_each_token() const { return layers * used; }
  int64_t tokens() const { return std::ssize(taken) / of_each_token(); }
  std::span<const int32_t> of(int64_t token) const {
    return std::span(taken).subspan(token * of_each_token(), of_each_token());
  }

  /// Runs the tokens, in sequences as long as the executor's context.
  void record(Device& device, Executor& executor, std::span<const TokenId> text);
  /// A file has one line for each token: a JSON list with a list of experts for each layer.
  void read(const std::filesystem::path& path);
  void write(const std::filesystem::path& path) const;

  // Each has room for that many experts of any layers.
  double hit_rate_of_lru(int64_t room) const;
  /// The most used ones, chosen with hindsight.
  double hit_rate_of_fixed_set(int64_t room) const;
  /// Belady's rule: it gives up whichever is needed latest, be that the newcomer.
  double best_hit_rate(int64_t room) const;

 private:
  /// Numbers the expert of an entry of `taken` among those of all layers.
  int32_t key_at(size_t index) const {
    return static_cast<int32_t>(index / used % layers) * experts + taken[index];
  }
  /// It keeps the experts whose last use has the greatest `ranks`, which are by use and all differ.
  double hit_rate_by(std::span<const int64_t> ranks, int64_t room) const;
};

}  // namespace reprise
