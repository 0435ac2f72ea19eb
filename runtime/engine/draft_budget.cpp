#include "runtime/engine/draft_budget.h"

#include <algorithm>

namespace reprise {

DraftBudget::DraftBudget(const StepLimits& limits, std::span<Sequence* const> running)
    : rows_(limits.rows),
      seen_(limits.seen),
      drafter_runs_(limits.slice),
      drafter_segments_(limits.splits) {
  for (const Sequence* sequence : running) {
    rows_ -= sequence->unread();
    seen_ -= sequence->seen_count();
  }
  load_ = static_cast<int32_t>(limits.rows - std::max<int64_t>(rows_, 0));
}

DraftChoice DraftBudget::take(const Sequence& sequence) {
  if (!sequence.is_decoding() || rows_ <= 0 || seen_ < 0) return {};
  const int32_t seen_each = sequence.seen_count() > 0 ? sequence.seen_count() + kMaxSpec : 0;
  const int64_t most = seen_each > 0 ? std::min(rows_, seen_ / seen_each) : rows_;
  const int32_t segments = divide_up(sequence.read_so_far() + kMaxSpec, kSegmentKeys);
  const DraftChoice drafts = sequence.choose_drafts(
      static_cast<int32_t>(most), load_, drafter_runs_ > 0 && segments <= drafter_segments_);
  rows_ -= drafts.count;
  seen_ -= int64_t{drafts.count} * seen_each;
  if (drafts.uses_drafter) {
    --drafter_runs_;
    drafter_segments_ -= segments;
  }
  return drafts;
}

}  // namespace reprise
