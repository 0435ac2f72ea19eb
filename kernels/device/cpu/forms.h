#pragma once

// The CPU form of each operation. Each is defined in its operation's folder.

#include <algorithm>
#include <memory>
#include <vector>

#include "kernels/device/cpu/simd.h"
#include "kernels/device/cpu/thread_pool.h"
#include "kernels/device/operation.h"

namespace reprise::cpu {

struct Cpu {
  const Simd& simd;
  std::unique_ptr<ThreadPool> pool;
  /// A product's input, as `Simd::multiply_panel` reads it.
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

void run(Cpu& cpu, const AttentionArgs& args);
void run(Cpu& cpu, const EmbedArgs& args);
void run(Cpu& cpu, const GatedNormArgs& args);
void run(Cpu& cpu, const GatherArgs& args);
void run(Cpu& cpu, const GdnConvArgs& args);
void run(Cpu& cpu, const GdnScanArgs& args);
void run(Cpu& cpu, const LinearArgs& args);
void run(Cpu& cpu, const NextSliceArgs& args);
void run(Cpu& cpu, const NormArgs& args);
void run(Cpu& cpu, const ReadoutArgs& args);
void run(Cpu& cpu, const RopeAppendArgs& args);
void run(Cpu& cpu, const SpliceArgs& args);
void run(Cpu& cpu, const StreamPagesArgs& args);
void run(Cpu& cpu, const AcceptArgs& args);
void run(Cpu& cpu, const CountDraftsArgs& args);
void run(Cpu& cpu, const JoinArgs& args);
void run(Cpu& cpu, const KeepHiddenArgs& args);
void run(Cpu& cpu, const PreviousHiddenArgs& args);
void run(Cpu& cpu, const ProposeArgs& args);

}  // namespace reprise::cpu
