#include "runtime/scheduler/cache_client.h"

#include <algorithm>

namespace reprise {

CacheClient::CacheClient(PrefixCache* cache, const GenerationRequest& request)
    : cache_(cache),
      salt_(cache_scope(request.cache_salt, request.adapter.get())),
      prompt_tokens_(static_cast<int32_t>(request.prompt.size())) {
  for (const int32_t position : request.boundaries) marks_.push_back({position, Reason::kBoundary});
  // The end of a system prompt, and the points where the next turn or an edit of this one parts.
  constexpr size_t kLatest = 3;
  const std::vector<int32_t>& all = request.boundaries;
  lasting_.assign(all.end() - std::min(all.size(), kLatest), all.end());
  const auto first =
      std::ranges::find_if(all, [](int32_t position) { return position >= kChunkRows; });
  if (first != all.end()) lasting_.push_back(*first);
  // A template that drops the thinking makes the next turn part at the last boundary.
  if (!all.empty()) mark({latest_boundary_ = all.back(), Reason::kEnd});
  // The same prompt again needs the logits of its last token.
  mark({prompt_tokens_ - 1, Reason::kEnd});
  // A replica that is new finds the system prompt by this.
  if (first != all.end() && is_on() && cache_->wants_page_ends())
    marks_.push_back({*first / kPageRows * kPageRows, Reason::kFork});
}

void CacheClient::mark(Mark wanted) {
  marks_.push_back(wanted);
  if (is_on() && cache_->wants_page_ends())
    marks_.push_back({wanted.position / kPageRows * kPageRows, wanted.reason});
}

Mount CacheClient::mount(std::span<const TokenId> tokens, std::optional<int32_t> scores,
                         bool wants_tokens) {
  if (cache_ == nullptr) return {{.gap = Gap::kCacheOff}};
  const auto length = static_cast<int32_t>(tokens.size());
  Mount mount = cache_->mount({.salt = salt_,
                               .tokens = tokens,
                               .limit = length - 1,
                               .scores = scores,
                               .wants_tokens = wants_tokens});
  // To score the first token that differs takes the row before it.
  if (mount.hit.matched < length && mount.hit.gap != Gap::kShortMatch)
    mark_fork(mount.hit.matched - (scores ? 1 : 0));
  return mount;
}

void CacheClient::plan(Run& run, int32_t start, int32_t end, int32_t length,
                       CheckpointBudget& budget) {
  std::vector<Kept>& kept = planned_.emplace_back();
  if (cache_ == nullptr || !cache_->needs_checkpoints()) return;
  std::vector<Mark> marks = cache_->ladder().marks(start, end, length, marks_);
  budget.thin_for_generation(marks);
  // The run points into it.
  kept.reserve(marks.size());
  for (const Mark& mark : marks)
    run.checkpoints.push_back({mark.position, &kept.emplace_back(mark.reason).prefix});
}

void CacheClient::forget_past(int32_t length) {
  std::erase_if(planned_.front(), [&](const Kept& kept) { return kept.prefix.length > length; });
}

void CacheClient::deposit(std::span<const TokenId> tokens, std::span<const ScoredToken> scores,
                          const Prefix* slot) {
  std::vector<Kept> kept;
  if (!planned_.empty()) {
    kept = std::move(planned_.front());
    planned_.pop_front();
  }
  if (cache_ == nullptr) return;
  if (slot != nullptr && slot->length > 0) kept.push_back({Reason::kEnd, *slot});
  cache_->store({.salt = salt_,
                 .tokens = tokens,
                 .kept = kept,
                 .turn_start = prompt_tokens_ - 1,
                 .scores = scores,
                 .lasting_boundaries = lasting_,
                 .latest_boundary = latest_boundary_});
}

}  // namespace reprise
