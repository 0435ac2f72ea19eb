#include "runtime/scheduler/prefix_waits.h"

#include <algorithm>

#include "runtime/cache/prefix_cache.h"

namespace reprise {
namespace {

/// The first position that is worth waiting for, if the tokens before `start` cost nothing.
int32_t least_position(const WantedPrefix& wanted, int32_t start) {
  const int32_t position = start + wanted.least_gain;
  return wanted.head > start ? std::min(wanted.head, position) : position;
}

/// Where the prefill would let the wanted prefix resume; 0 if that gains too little.
int32_t position_offered(const WantedPrefix& wanted, const Prefill& prefill) {
  const int32_t least = least_position(wanted, prefill.done);
  // Most pairs differ in this one token, which spares comparing all of them.
  if (least > std::min(std::ssize(wanted.tokens), std::ssize(prefill.tokens)) ||
      wanted.tokens[least - 1] != prefill.tokens[least - 1] || wanted.salt != prefill.salt ||
      wanted.scores > prefill.scores) {
    return 0;
  }
  const auto shared = static_cast<int32_t>(
      std::ranges::mismatch(wanted.tokens, prefill.tokens).in1 - wanted.tokens.begin());
  // To score the first token that differs takes the row before it.
  const int32_t position = std::min(wanted.scores ? shared - 1 : shared, wanted.limit);
  return position >= least ? position : 0;
}

}  // namespace

bool PrefixWaits::must_wait(Task& task, std::span<const Prefill> prefills) {
  if (const auto found = waits_.find(task.id()); found != waits_.end()) {
    const Wait& wait = found->second;
    const bool is_under_way = std::ranges::any_of(prefills, [&](const Prefill& prefill) {
      return prefill.task->id() == wait.leader && prefill.index == wait.prefill &&
             prefill.done < wait.position;
    });
    if (is_under_way) return true;
    // The cache had no room for it, so further waits would only make requests take turns.
    if (peek(wait.wanted).position < wait.position) return false;
    waits_.erase(found);
  }
  return begin_wait(task, prefills);
}

bool PrefixWaits::begin_wait(Task& task, std::span<const Prefill> prefills) {
  const std::optional<WantedPrefix> wanted = prefills.empty() ? std::nullopt : task.wanted_prefix();
  if (!wanted) return false;
  const Prefill* best = nullptr;
  int32_t position = 0;
  for (const Prefill& prefill : prefills) {
    const int32_t offered = position_offered(*wanted, prefill);
    if (offered <= position) continue;
    position = offered;
    best = &prefill;
  }
  if (best == nullptr) return false;
  // What only the disk has does not count: a mount may find it too slow, as the leader's did.
  const Hit hit = peek(*wanted);
  if (!is_cold(hit.tier) && position < least_position(*wanted, hit.position)) return false;
  best->task->mark_fork(best->index, position);
  waits_.emplace(task.id(), Wait{best->task->id(), best->index, position, *wanted});
  return true;
}

void PrefixWaits::drop(RequestId id) {
  std::erase_if(waits_,
                [&](const auto& wait) { return wait.first == id || wait.second.leader == id; });
}

Hit PrefixWaits::peek(const WantedPrefix& wanted) const { return cache_->peek(wanted.lookup()); }

}  // namespace reprise
