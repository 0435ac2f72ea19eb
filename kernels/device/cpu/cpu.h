#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "kernels/device/cpu/simd.h"
#include "kernels/device/cpu/thread_pool.h"
#include "kernels/linear/activations.h"
#include "kernels/support/rows.h"

namespace reprise::cpu {

/// What a kernel's CPU form works with.
struct Cpu {
  const Simd& simd;
  ActivationTable activations;
  std::unique_ptr<ThreadPool> pool;
  /// A product's input, as the loops of `simd` read it.
  std::vector<uint32_t> packed;
  /// Of the attention tiles that threads share.
  std::vector<float> scores;

  /// Calls `task(row)` for each row, a few rows to a thread.
  template <typename Task>
  void for_each_row(int32_t rows, const Task& task) const {
    constexpr int32_t kRowsInTask = 4;
    pool->run(divide_up(rows, kRowsInTask), [&](int32_t index) {
      const int32_t end = std::min(rows, (index + 1) * kRowsInTask);
      for (int32_t row = index * kRowsInTask; row < end; ++row) task(row);
    });
  }
};

}  // namespace reprise::cpu
