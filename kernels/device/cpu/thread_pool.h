#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

// Compiles a function, and all that it calls, once for each width of vector; the loader picks one.
// They give the same bits, because the compiler may neither reorder a sum nor contract a product.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define REPRISE_EACH_WIDTH [[gnu::flatten, gnu::target_clones("arch=x86-64-v4", "avx2", "default")]]
#else
#define REPRISE_EACH_WIDTH
#endif

namespace reprise::cpu {

/// Shares tasks among the calling thread and its workers. Workers spin between the operations of a
/// step and sleep between steps. A round never waits for a worker that has taken none of its tasks.
class ThreadPool {
 public:
  explicit ThreadPool(int32_t threads);
  ~ThreadPool();

  int32_t threads() const { return static_cast<int32_t>(workers_.size()) + 1; }

  /// Calls `task(i)` for each i below `count`, and returns when all are done. It must not throw.
  template <typename Task>
  void run(int32_t count, const Task& task) {
    run(count, &task, [](const void* erased, int32_t index) {
      call_task(*static_cast<const Task*>(erased), index);
    });
  }

  /// The same for short tasks, as `task(i, next)`, where `next` is the one that this thread will
  /// run after it, or -1 if that is open. A thread takes runs of them, which shrink toward the end.
  template <typename Task>
  void run_with_next(int32_t count, const Task& task) {
    alignas(64) std::atomic<int32_t> taken = 0;
    run(std::min(count, threads()), [&](int32_t) {
      for (Range own = take(taken, count); own.first < own.end;) {
        const int32_t index = own.first++;
        // Near the end, a task that was taken early could leave another thread idle.
        if (own.first == own.end && count - taken >= threads()) own = take(taken, count);
        task(index, own.first < own.end ? own.first : -1);
        if (own.first >= own.end) own = take(taken, count);
      }
    });
  }

 private:
  struct Range {
    int32_t first;
    int32_t end;
  };
  /// Empty if none are left.
  Range take(std::atomic<int32_t>& taken, int32_t count) const;

  using Call = void (*)(const void*, int32_t);

  template <typename Task>
  REPRISE_EACH_WIDTH static void call_task(const Task& task, int32_t index) {
    task(index);
  }

  void run(int32_t count, const void* task, Call call);
  void take_tasks();
  void work();
  void stop();

  const void* task_ = nullptr;
  Call call_ = nullptr;
  int32_t count_ = 0;
  /// Tasks that nobody has taken. Taking one keeps the round, and the three fields above, alive.
  alignas(64) std::atomic<int32_t> untaken_ = 0;
  alignas(64) std::atomic<int32_t> unfinished_ = 0;
  alignas(64) std::atomic<uint32_t> round_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace reprise::cpu
