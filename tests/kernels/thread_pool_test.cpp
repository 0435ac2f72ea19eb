#include "kernels/device/cpu/thread_pool.h"

#include <map>
#include <mutex>

#include <gtest/gtest.h>

namespace reprise::cpu {
namespace {

struct Call {
  int32_t index;
  int32_t next;
};

std::map<std::thread::id, std::vector<Call>> calls_of(ThreadPool& pool, int32_t count) {
  std::mutex mutex;
  std::map<std::thread::id, std::vector<Call>> calls;
  pool.run_with_next(count, [&](int32_t index, int32_t next) {
    const std::scoped_lock lock(mutex);
    calls[std::this_thread::get_id()].push_back({index, next});
  });
  return calls;
}

TEST(ThreadPool, RunsEachTaskOnceAndNamesAllButTheLastFewAhead) {
  for (const int32_t threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    for (int32_t count = 0; count < 100; ++count) {
      std::vector<int32_t> runs(count);
      int32_t named = 0;
      for (const auto& [thread, calls] : calls_of(pool, count)) {
        for (size_t i = 0; i < calls.size(); ++i) {
          ++runs.at(calls[i].index);
          if (calls[i].next < 0) continue;
          ++named;
          EXPECT_EQ(calls.at(i + 1).index, calls[i].next);
        }
      }
      EXPECT_EQ(runs, std::vector(count, 1)) << threads << " threads";
      EXPECT_GT(named, count - 2 * threads) << threads << " threads, " << count << " tasks";
    }
  }
}

}  // namespace
}  // namespace reprise::cpu
