#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

namespace reprise::shared {

/// Threads that take jobs in order. Each is a *lane* with a number, so that it can have a buffer of
/// its own. Without any, a job runs at once, on lane 0.
class Crew {
 public:
  /// With `yields_cpu` they run at a low priority, for a model that runs on the same cores.
  explicit Crew(int32_t threads, bool yields_cpu = false);

  /// Jobs that wait when the crew is destroyed still run.
  template <typename Job>
  auto submit(Job job) {
    using Task = std::packaged_task<std::invoke_result_t<Job, int32_t>(int32_t)>;
    const auto task = std::make_shared<Task>(std::move(job));
    auto result = task->get_future();
    post([task](int32_t lane) { (*task)(lane); });
    return result;
  }

  /// Shares out the indices below `count`, and waits. The first exception ends it, and is thrown.
  void for_each(size_t count, const std::function<void(size_t index, int32_t lane)>& work);

 private:
  void post(std::function<void(int32_t)> job);
  void serve(const std::stop_token& stop, int32_t lane);

  std::mutex mutex_;
  std::condition_variable_any has_job_;
  std::deque<std::function<void(int32_t)>> jobs_;
  std::vector<std::jthread> threads_;
};

template <typename Future>
bool is_ready(const Future& future) {
  return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace reprise::shared
