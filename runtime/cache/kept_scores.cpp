#include "runtime/cache/kept_scores.h"

#include <algorithm>

namespace reprise {

int32_t scored_up_to(const CachePath& path, int32_t top) {
  int32_t position = 0;
  for (const CacheNode* node : path.nodes) {
    for (const ScoredToken& score : node->scores) {
      if (position > 0 && std::ssize(score.top) < top) break;
      ++position;
    }
    if (position < node->end) break;
  }
  return std::max(std::min(position, path.matched) - 1, 0);
}

void keep_scores(const CachePath& path, std::span<const ScoredToken> scores) {
  // Nothing scores the first token.
  const ScoredToken blank;
  for (CacheNode* node : path.nodes) {
    const int32_t end =
        std::min({node->end, path.matched, static_cast<int32_t>(scores.size()) + 1});
    for (int32_t position = node->start(); position < end; ++position) {
      const size_t index = position - node->start();
      const ScoredToken& score = position > 0 ? scores[position - 1] : blank;
      if (index == node->scores.size()) node->scores.push_back(score);
      if (score.top.size() > node->scores[index].top.size()) node->scores[index] = score;
    }
  }
}

std::vector<ScoredToken> kept_scores(const CachePath& path, int32_t last, int32_t top) {
  std::vector<ScoredToken> scores;
  for (const CacheNode* node : path.nodes) {
    for (int32_t at = std::max(node->start(), 1); at < node->end && at <= last; ++at) {
      scores.push_back(node->scores[at - node->start()]);
      scores.back().top.resize(top);
    }
  }
  return scores;
}

}  // namespace reprise
