#include "kernels/step/attention_work.h"

#include <algorithm>
#include <array>
#include <map>

namespace reprise {
namespace {

/// Fewer splits than this fit the chip beside the others, and cost less than a kernel of tiles.
constexpr int64_t kLeastSavedSplits = 64;

/// The indices of splits that read the same pages.
using Readers = std::vector<size_t>;

std::vector<Readers> common_segments(const StepPlan& plan, std::span<const AttentionSplit> splits) {
  if (std::ssize(splits) <= kLeastSavedSplits) return {};
  std::map<std::array<BlockId, kSegmentPages>, Readers> by_pages;
  for (size_t i = 0; i < splits.size(); ++i) {
    const AttentionRun& run = plan.runs[splits[i].run];
    // No key may be hidden from any query, which also leaves each run a split of its own.
    if ((splits[i].segment + 1) * kSegmentKeys > run.keys - run.queries) continue;
    std::array<BlockId, kSegmentPages> pages{};
    std::copy_n(&plan.pages[run.first_page + splits[i].segment * kSegmentPages], kSegmentPages,
                pages.begin());
    by_pages[pages].push_back(i);
  }
  std::vector<Readers> common;
  int64_t saved = 0;
  for (auto& [pages, readers] : by_pages) {
    saved += std::ssize(readers) - 1;
    if (readers.size() > 1) common.push_back(std::move(readers));
  }
  return saved >= kLeastSavedSplits ? common : std::vector<Readers>();
}

void share_segments(const StepPlan& plan, int32_t tile_queries, AttentionWork& work) {
  constexpr int32_t kTaken = -1;
  std::vector<int32_t> shared_of(plan.runs.size());
  for (const Readers& readers : common_segments(plan, work.splits)) {
    const AttentionSplit leader = work.splits[readers[0]];
    const auto first = static_cast<int32_t>(work.sharers.size());
    for (const size_t index : readers) {
      AttentionSplit& split = work.splits[index];
      const AttentionRun& run = plan.runs[split.run];
      for (int32_t query = 0; query < run.queries; ++query)
        work.sharers.push_back({run.first_row + query, query, split.first_partial + split.segment});
      ++shared_of[split.run];
      split.segment = kTaken;
    }
    const auto end = static_cast<int32_t>(work.sharers.size());
    for (int32_t at = first; at < end; at += tile_queries)
      work.tiles.push_back({leader.run, at, std::min(tile_queries, end - at), leader.segment});
  }
  std::erase_if(work.splits, [](const AttentionSplit& split) { return split.segment == kTaken; });
  for (AttentionSplit& split : work.splits) split.siblings -= shared_of[split.run];
}

}  // namespace

AttentionWork cut_attention(const StepPlan& plan, const StepLimits& limits) {
  AttentionWork work;
  const int32_t tile_queries = kTileQueryRows / limits.query_group;
  for (int32_t index = 0; index < std::ssize(plan.runs); ++index) {
    const AttentionRun& run = plan.runs[index];
    if (run.queries == 0) continue;
    const int32_t segments = divide_up(run.keys, kSegmentKeys);
    const auto used = static_cast<int32_t>(work.splits.size());
    if (run.queries * limits.query_group <= kSplitQueryRows && used + segments <= limits.splits) {
      for (int32_t segment = 0; segment < segments; ++segment)
        work.splits.push_back({index, segment, used, segments});
      continue;
    }
    for (int32_t first = 0; first < run.queries; first += tile_queries)
      work.tiles.push_back({index, first, std::min(tile_queries, run.queries - first)});
  }
  if (plan.shares_segments) share_segments(plan, tile_queries, work);
  std::ranges::stable_sort(work.tiles, std::greater<>(), [&](const AttentionTile& tile) {
    const AttentionRun& run = plan.runs[tile.run];
    return tile.shared_segment >= 0 ? kSegmentKeys : run.keys - run.queries + tile.first_query;
  });
  return work;
}

}  // namespace reprise
