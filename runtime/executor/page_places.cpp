#include "runtime/executor/page_places.h"

#include "kernels/support/format.h"

namespace reprise {

PagePlaces::PagePlaces(Device& device, const PageWindow& window, Heap& heap, std::byte* memory)
    : device_(device), window_(window), heap_(heap), memory_(memory) {
  start_anew();
  heap.on_streamed_page = [this](BlockId page) { forget(page); };
}

void PagePlaces::start_anew() {
  places_.assign(window_.places, {});
  by_page_.clear();
  version_ = epoch_ = 0;
  const auto [first, end] = window_.line_caches();
  if (end > first) device_.fill(memory_ + first, 0, end - first);
}

void PagePlaces::forget(BlockId page) {
  if (const auto entry = by_page_.extract(page)) places_[entry.mapped()] = {};
}

int32_t PagePlaces::place_of(BlockId page) {
  if (const auto found = by_page_.find(page); found != by_page_.end()) return found->second;
  for (int32_t tries = 0; places_[next_to_take_].step == step_; ++tries) {
    if (tries == window_.places)
      throw WindowFull(text("a step can stream {} pages (‹kv_resident›)", grouped(window_.places)));
    next_to_take_ = (next_to_take_ + 1) % window_.places;
  }
  forget(places_[next_to_take_].page);
  places_[next_to_take_] = {.page = page, .version = ++version_, .step = step_};
  return by_page_[page] = next_to_take_;
}

void PagePlaces::stage(StepPlan& plan, const std::function<std::byte*(BlockId)>& address_of) {
  // No step takes anything like half of them.
  if (std::max(version_, epoch_) > kLastStamp / 2) start_anew();
  ++step_;
  staged_.clear();
  // Pages that have a place are marked first, so that no newcomer takes it.
  const auto mark = [&](BlockId page) {
    if (const auto found = is_streamed(page) ? by_page_.find(page) : by_page_.end();
        found != by_page_.end()) {
      places_[found->second].step = step_;
      places_[found->second].index = -1;
    }
  };
  for (const KvSplice& splice : plan.splices) mark(splice.from);
  for (const BlockId page : plan.pages) mark(page);

  enum class Use : uint8_t { kReads, kCopies, kWrites };
  // A page is read first unless the step's first word on it is to write its first row.
  const auto rename = [&](BlockId& page, Use use, bool is_new = false) {
    if (!is_streamed(page)) return;
    const int32_t index = place_of(page);
    Place& place = places_[index];
    if (place.index < 0) {
      place.index = static_cast<int32_t>(plan.streamed.size());
      if (use == Use::kWrites) place.version = ++version_;
      plan.streamed.push_back({.host = address_of(page),
                               .place = window_.first + index * window_.stride,
                               .is_read = !is_new,
                               .is_written = use == Use::kWrites,
                               .is_whole = use != Use::kReads,
                               .is_newly_placed = !place.is_filled,
                               .version = place.version});
      staged_.push_back(index);
    }
    page = plan.streamed[place.index].place;
  };
  for (KvSplice& splice : plan.splices) rename(splice.to, Use::kWrites, true);
  for (StepRow& row : plan.rows) rename(row.page, Use::kWrites, row.position % kPageRows == 0);
  for (KvSplice& splice : plan.splices) rename(splice.from, Use::kCopies);
  for (BlockId& page : plan.pages) rename(page, Use::kReads);
}

void PagePlaces::commit() {
  for (const int32_t index : staged_) places_[index].is_filled = true;
}

}  // namespace reprise
