#include "runtime/cache/shared/search.h"

#include <algorithm>

#include "runtime/cache/cold_store.h"

namespace reprise::shared {
namespace {

// Pages are saved with all that stand before them, so those that are there come first.
int32_t last_stored_page(int32_t stored, int32_t last, const Probe& probe) {
  constexpr int32_t kWays = 16;
  while (stored < last) {
    const int32_t step = divide_up(last - stored, kWays);
    std::vector<int32_t> pages;
    for (int32_t page = last; page > stored; page -= step) pages.insert(pages.begin(), page);
    const std::vector<char> answers = probe(ObjectKind::kPage, pages);
    const size_t present = std::ranges::find(answers, 0) - answers.begin();
    if (present > 0) stored = pages[present - 1];
    if (present < pages.size()) last = pages[present] - 1;
  }
  return stored;
}

// Most checkpoints stand where their pages end or part. Otherwise one rung back is as far as the
// next can be.
int32_t last_checkpoint(int32_t held, int32_t stored, const Probe& probe) {
  constexpr int32_t kNearest = 4;
  int32_t page = stored;
  for (const int32_t count : {kNearest, kColdRung / kPageRows}) {
    std::vector<int32_t> pages;
    while (page > held && std::ssize(pages) < count) pages.push_back(page--);
    if (pages.empty()) break;
    const std::vector<char> answers = probe(ObjectKind::kCheckpoint, pages);
    if (const auto found = std::ranges::find(answers, 1); found != answers.end())
      return pages[found - answers.begin()];
  }
  return 0;
}

}  // namespace

Found search(int32_t held, int32_t last, bool needs_checkpoints, const Probe& probe) {
  const int32_t first = held + 1;
  if (first > last || probe(ObjectKind::kPage, {&first, 1})[0] == 0) return {};
  const int32_t stored = last_stored_page(first, last, probe);
  return {stored, needs_checkpoints ? last_checkpoint(held, stored, probe) : stored};
}

}  // namespace reprise::shared
