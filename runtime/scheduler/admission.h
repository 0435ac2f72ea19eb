#pragma once

#include <limits>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "runtime/scheduler/prefix_waits.h"
#include "runtime/scheduler/seats.h"

namespace reprise {

/// Owns the pending tasks, and decides which of them run. The generations with a seat, and any
/// number of plans, are **active**. A generation is mounted once its prompt fits beside those that
/// run. A plan is mounted once the older plans no longer fill a step, so it finds what they have
/// left in the cache, and holds no memory before. Only a small plan passes a long one.
class Admission {
 public:
  /// The cache is optional.
  Admission(const StepRunner& runner, PrefixCache* cache, int32_t parallel)
      : runner_(runner), cache_(cache), seats_(cache, parallel), waits_(cache) {}

  void add(std::unique_ptr<Task> task, GroupId group);
  /// Evicts and destroys a pending task.
  void remove(Task& task);
  /// Returns null if the request is not pending.
  Task* find(RequestId id) const;
  int64_t size() const { return std::ssize(tasks_); }
  int32_t parallel() const { return seats_.parallel(); }

  /// In order of seniority. No other task is mounted.
  std::span<Task* const> active() const { return active_; }
  /// The active generations.
  int32_t generations() const { return seats_.taken(); }
  /// What the mounted generations take of the heap, the pages that they share counted once.
  uint64_t promised_bytes() const;

  /// Mounts the tasks whose turn has come. Returns those that can run, in order of seniority. One
  /// whose prefix is still on its way from RAM or the disk cannot.
  std::vector<Task*> admit();
  /// Whether the prefix of a mounted task is on the device.
  bool has_arrived(const Task& task) const;
  /// Has the device wait for what is on its way from RAM. Returns whether a task can then run.
  bool await_arrivals();

  /// Whether `share_seats` would change anything.
  bool has_unfair_seats() const { return seats_.surplus() != nullptr; }
  /// Takes seats from large groups for those that wait. No step may be queued.
  void share_seats();
  /// Evicts the youngest mounted task, and makes it and all younger ones wait. One more becomes
  /// active with each task that leaves.
  void preempt_youngest();

 private:
  static constexpr int64_t kUnlimited = std::numeric_limits<int32_t>::max();

  /// What is known of a task since its mount.
  struct Mounted {
    uint64_t arrival = 0;
    /// Its first tokens whose pages an older task holds too.
    int32_t shared = 0;
  };

  void activate();
  /// Evicts an active task, and makes it wait.
  void deactivate(Task& task);
  /// Whether the cache can give it its prefix without a wait. If not, that is set in motion.
  bool has_prefetched(Task& task);
  int32_t tokens_shared_with(const Task& task, std::span<Task* const> others) const;
  uint64_t bytes_of(const Task& task, int32_t shared) const;

  const StepRunner& runner_;
  PrefixCache* cache_;
  Seats seats_;
  PrefixWaits waits_;
  std::map<RequestId, std::unique_ptr<Task>> tasks_;
  std::map<RequestId, Mounted> mounted_;
  std::vector<Task*> active_;
  int64_t most_active_ = kUnlimited;
  /// The plans that are not active.
  std::set<RequestId> queued_plans_;
  uint64_t latest_arrival_ = 0;
};

}  // namespace reprise
