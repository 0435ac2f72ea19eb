#include "runtime/cache/shared/crew.h"

#include <algorithm>
#include <atomic>

#include <sys/resource.h>
#include <unistd.h>

namespace reprise::shared {

Crew::Crew(int32_t threads, bool yields_cpu) {
  constexpr int kNiceness = 5;
  for (int32_t lane = 0; lane < threads; ++lane) {
    threads_.emplace_back([this, lane, yields_cpu](const std::stop_token& stop) {
      if (yields_cpu) setpriority(PRIO_PROCESS, 0, kNiceness);
      serve(stop, lane);
    });
  }
}

void Crew::post(std::function<void(int32_t)> job) {
  if (threads_.empty()) return job(0);
  const std::scoped_lock lock(mutex_);
  jobs_.push_back(std::move(job));
  has_job_.notify_one();
}

void Crew::serve(const std::stop_token& stop, int32_t lane) {
  std::unique_lock lock(mutex_);
  while (has_job_.wait(lock, stop, [&] { return !jobs_.empty(); })) {
    const std::function<void(int32_t)> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job(lane);
    lock.lock();
  }
}

void Crew::for_each(size_t count, const std::function<void(size_t, int32_t)>& work) {
  std::atomic<size_t> next = 0;
  const auto take_turns = [&](int32_t lane) {
    try {
      for (size_t index = next++; index < count; index = next++) work(index, lane);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> shares(std::min(count, std::max<size_t>(threads_.size(), 1)));
  for (std::future<void>& share : shares) share = submit(take_turns);
  for (const std::future<void>& share : shares) share.wait();
  for (std::future<void>& share : shares) share.get();
}

}  // namespace reprise::shared
