#include "runtime/cache/ladder.h"

#include <algorithm>
#include <bit>
#include <map>

namespace reprise {

std::vector<Mark> Ladder::marks(int32_t start, int32_t end, int32_t length,
                                std::span<const Mark> given) const {
  std::map<int32_t, Reason> reasons;
  for (int32_t at = round_up(start + 1, kChunkRows); at <= end; at += kChunkRows) {
    if (is_in_tail(at, length)) reasons[at] = Reason::kTail;
    // The rungs double up to the first full one, so that a short shared prefix hits too.
    const bool is_low_rung = at < every && std::has_single_bit(static_cast<uint32_t>(at));
    if (is_low_rung || (every > 0 && at % every == 0)) reasons[at] = Reason::kRung;
  }
  for (const auto [position, reason] : given) {
    if (position > start && position <= end)
      reasons[position] = std::max(reasons[position], reason);
  }
  std::vector<Mark> all;
  all.reserve(reasons.size());
  for (const auto& [position, reason] : reasons) all.push_back({position, reason});
  return all;
}

int32_t Ladder::worth(Mark mark) const {
  // An edit is likelier in the tail, or at a boundary, than between two of the finest rungs.
  constexpr int32_t kByReason[] = {384, 0, 512, 1024, kEndWorth};
  int64_t as_rung = kChunkRows;
  if (every > 0 && mark.position % every == 0) {
    as_rung = int64_t{every} << std::countr_zero(static_cast<uint32_t>(mark.position / every));
  }
  return std::max(kByReason[static_cast<size_t>(mark.reason)],
                  static_cast<int32_t>(std::min<int64_t>(as_rung, kEndWorth / 2)));
}

void Ladder::keep_best(std::vector<Mark>& marks, int64_t count) const {
  if (std::ssize(marks) <= count) return;
  std::ranges::sort(marks, std::greater<>(),
                    [&](Mark mark) { return std::pair(worth(mark), mark.position); });
  marks.resize(std::max<int64_t>(count, 0));
  std::ranges::sort(marks, {}, &Mark::position);
}

}  // namespace reprise
