#include "runtime/scheduler/admission.h"

#include <algorithm>
#include <utility>

#include "runtime/cache/prefix_cache.h"

namespace reprise {
namespace {

/// The rows that the mounted plans want, taken in order of seniority.
class PlanLoad {
 public:
  explicit PlanLoad(int64_t step_rows) : step_rows_(step_rows) {}

  void add(const Task& plan) { (is_full() ? passing_ : in_turn_) += plan.demand().rows; }

  /// Behind several steps of work, those that fit the half of a step that the oldest is not sure of
  /// go ahead.
  bool admits(const Task& plan) const {
    constexpr int64_t kLongWaitSteps = 4;
    return !is_full() || (in_turn_ >= kLongWaitSteps * step_rows_ &&
                          plan.most_rows() <= step_rows_ / 2 - passing_);
  }

 private:
  bool is_full() const { return in_turn_ >= step_rows_; }

  int64_t step_rows_;
  int64_t in_turn_ = 0;
  int64_t passing_ = 0;
};

}  // namespace

void Admission::add(std::unique_ptr<Task> task, GroupId group) {
  const RequestId id = task->id();
  task->is_generation() ? seats_.add(*task, group) : void(queued_plans_.insert(id));
  tasks_.emplace(id, std::move(task));
  activate();
}

void Admission::remove(Task& task) {
  const RequestId id = task.id();
  if (!task.is_finished()) waits_.drop(id);
  task.evict();
  task.is_generation() ? seats_.remove(task) : void(queued_plans_.erase(id));
  std::erase(active_, &task);
  mounted_.erase(id);
  tasks_.erase(id);
  most_active_ = tasks_.empty() ? kUnlimited : most_active_ + 1;
  activate();
}

Task* Admission::find(RequestId id) const {
  const auto found = tasks_.find(id);
  return found != tasks_.end() ? found->second.get() : nullptr;
}

void Admission::activate() {
  while (std::ssize(active_) < most_active_) {
    // After a preemption the tasks come back in their order.
    Task* task = seats_.next(/*may_overtake=*/size() <= most_active_);
    if (!queued_plans_.empty() && (task == nullptr || *queued_plans_.begin() < task->id())) {
      task = find(queued_plans_.extract(queued_plans_.begin()).value());
    } else if (task != nullptr) {
      seats_.seat(*task);
    } else {
      return;
    }
    active_.insert(std::ranges::lower_bound(active_, task->id(), {}, &Task::id), task);
  }
}

void Admission::deactivate(Task& task) {
  waits_.drop(task.id());
  task.evict();
  task.is_generation() ? seats_.unseat(task) : void(queued_plans_.insert(task.id()));
  std::erase(active_, &task);
}

bool Admission::has_arrived(const Task& task) const {
  return cache_ == nullptr || cache_->has_arrived(mounted_.at(task.id()).arrival);
}

bool Admission::has_prefetched(Task& task) {
  if (cache_ == nullptr || !cache_->has_cold_store()) return true;
  const std::optional<WantedPrefix> wanted = task.wanted_prefix();
  return !wanted || (!cache_->is_behind() && cache_->prefetch(wanted->lookup()));
}

// It looks only at the youngest few, since requests under one prefix tend to come together.
int32_t Admission::tokens_shared_with(const Task& task, std::span<Task* const> others) const {
  constexpr size_t kCompared = 16;
  if (cache_ == nullptr) return 0;
  const std::span<const TokenId> own = task.sequence();
  int64_t longest = 0;
  for (const Task* other : others.last(std::min(others.size(), kCompared)))
    longest =
        std::max<int64_t>(longest, std::ranges::mismatch(own, other->sequence()).in1 - own.begin());
  return static_cast<int32_t>(longest);
}

// An answer's length is unknown, so this leaves it out. Preemption makes up for that.
uint64_t Admission::bytes_of(const Task& task, int32_t shared) const {
  if (!task.is_generation() || runner_.limits().streamed > 0) return 0;
  const StateLayout& layout = runner_.geometry().state;
  const uint64_t pages = task.sequence().size() / kPageRows - shared / kPageRows;
  return pages * layout.block_bytes(BlockKind::kPage) + layout.block_bytes(BlockKind::kState) +
         kChunkRows / 2 * layout.block_bytes(BlockKind::kOpenRow);
}

uint64_t Admission::promised_bytes() const {
  uint64_t promised = 0;
  for (const Task* task : active_)
    promised += task->is_mounted() ? bytes_of(*task, mounted_.at(task->id()).shared) : 0;
  return promised;
}

std::vector<Task*> Admission::admit() {
  if (std::ranges::all_of(active_, &Task::is_mounted) &&
      (cache_ == nullptr || cache_->has_arrived(latest_arrival_)))
    return active_;
  uint64_t promised = promised_bytes();
  // Once a generation waits for memory, so do the younger ones, or they could keep it out for ever.
  bool is_full = false;

  std::vector<Task*> running;
  std::vector<Prefill> prefills;
  PlanLoad plans(runner_.limits().rows);
  for (Task* task : active_) {
    if (task->is_finished()) continue;
    if (!task->is_mounted()) {
      // A plan whose turn is far off may wait too, since its leader must learn of the fork in time.
      if (waits_.must_wait(*task, prefills)) continue;
      if (task->is_generation() ? is_full : !plans.admits(*task)) continue;
      const int32_t shared = tokens_shared_with(*task, running);
      const uint64_t bytes = bytes_of(*task, shared);
      is_full |= bytes > 0 && promised > 0 && promised + bytes > runner_.heap().bytes();
      if ((is_full && task->is_generation()) || !has_prefetched(*task)) continue;
      waits_.end_wait(task->id());
      promised += bytes;
      const uint64_t arrival = task->mount();
      mounted_[task->id()] = {arrival, shared};
      latest_arrival_ = std::max(latest_arrival_, arrival);
    }
    task->list_prefills(prefills);
    if (!task->is_generation()) plans.add(*task);
    if (has_arrived(*task)) running.push_back(task);
  }
  return running;
}

bool Admission::await_arrivals() {
  return cache_ != nullptr && !cache_->has_arrived(latest_arrival_) && cache_->settle();
}

void Admission::share_seats() {
  while (Task* task = seats_.surplus()) {
    deactivate(*task);
    activate();
  }
}

void Admission::preempt_youngest() {
  for (bool has_freed = false; !has_freed && !active_.empty();) {
    has_freed = active_.back()->is_mounted();
    deactivate(*active_.back());
  }
  most_active_ = std::ssize(active_);
}

}  // namespace reprise
