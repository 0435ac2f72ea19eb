#include "kernels/device/cpu/thread_pool.h"

#include <chrono>
#include <system_error>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "kernels/support/format.h"

namespace reprise::cpu {
namespace {

constexpr std::chrono::milliseconds kSpinTime(2);

/// Gives every thread one rounding mode, whatever its owner has set, and no slow subnormals.
class FloatMode {
#ifdef __x86_64__
 public:
  FloatMode() { _mm_setcsr(kNearestAndFlushed); }
  ~FloatMode() { _mm_setcsr(outer_); }

 private:
  static constexpr unsigned kNearestAndFlushed = 0x9FC0;
  unsigned outer_ = _mm_getcsr();
#endif
};

// Yielding lets a thread with work run where there are more threads than cores.
void relax(int32_t& spins) {
  constexpr int32_t kSpinsBeforeYield = 256;
  if (++spins % kSpinsBeforeYield == 0) std::this_thread::yield();
#ifdef __x86_64__
  _mm_pause();
#endif
}

}  // namespace

ThreadPool::ThreadPool(int32_t threads) {
  try {
    while (this->threads() < threads) workers_.emplace_back([this] { work(); });
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start {} threads: {}", grouped(threads), error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  ++round_;
  round_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(int32_t count, const void* task, Call call) {
  [[maybe_unused]] const FloatMode mode;
  if (count <= 1 || workers_.empty()) {
    for (int32_t index = 0; index < count; ++index) call(task, index);
    return;
  }
  task_ = task;
  call_ = call;
  count_ = count;
  unfinished_ = count;
  untaken_ = count;
  ++round_;
  round_.notify_all();
  take_tasks();
  for (int32_t spins = 0; unfinished_ != 0;) relax(spins);
}

ThreadPool::Range ThreadPool::take(std::atomic<int32_t>& taken, int32_t count) const {
  const int32_t size = std::max((count - taken) / (2 * threads()), 1);
  const int32_t first = taken.fetch_add(size);
  return {first, std::min(first + size, count)};
}

void ThreadPool::take_tasks() {
  for (int32_t left = untaken_--; left > 0; left = untaken_--) {
    call_(task_, count_ - left);
    --unfinished_;
  }
}

void ThreadPool::work() {
  [[maybe_unused]] const FloatMode mode;
  for (uint32_t seen = round_; !stopping_;) {
    take_tasks();
    const auto idle_since = std::chrono::steady_clock::now();
    for (int32_t spins = 0; round_ == seen;) {
      relax(spins);
      if (std::chrono::steady_clock::now() - idle_since > kSpinTime) round_.wait(seen);
    }
    seen = round_;
  }
}

}  // namespace reprise::cpu
