#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/device/device.h"
#include "runtime/executor/run.h"
#include "runtime/weights/device_weights.h"

namespace reprise {

inline constexpr int32_t kMaxStepRows = 65536;
inline constexpr int32_t kMaxRuns = 4096;

struct ExecutorOptions {
  /// The most rows in a step. 0 means 8,192 on a GPU and 512 on a CPU, or fewer if memory is short.
  int32_t step_rows = 0;
  /// The most runs in a step.
  int32_t runs = 1;
  /// The longest sequence. 0 means the model's limit, or what fits.
  int32_t context = 0;
  /// Memory is taken for this many sequences of that length, or as much of it as there is.
  /// One such sequence always fits.
  int32_t sequences = 1;
};

struct StepOptions {
  /// Launches the operations one by one instead of replaying the graphs.
  bool eager = false;
  /// If set, receives the logits of each read, `vocabulary` floats apiece.
  float* logits = nullptr;
};

/// In the order of the runs and of their reads. Valid until the next step.
struct StepResults {
  std::span<const OutputResult> reads;
  std::span<const float> target_logprobs;
};

/// Runs steps of one program. All device memory is taken, and all graphs are captured, when it is
/// made. The device, the program and the weights must outlive it.
class Executor {
 public:
  Executor(Device& device, const Program& program, const DeviceWeights& weights,
           const ExecutorOptions& options);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  /// One pass over the weights; returns when it is done. If it is refused, for OutOfMemory too,
  /// no slot or checkpoint has changed.
  StepResults step(std::span<const Run> runs, const StepOptions& options = {});

  const Geometry& geometry() const;
  /// A step may have `rows` rows, `runs` runs, and `seen` seen tokens over all of its reads.
  const StepLimits& limits() const;
  int32_t context() const;
  const Heap& heap() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace reprise
