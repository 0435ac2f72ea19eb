#pragma once

#include <map>
#include <memory>

#include "runtime/engine/generation.h"
#include "runtime/executor/executor.h"

namespace reprise {

class Sequence;

/// Counts up in the order of submission.
using RequestId = uint64_t;

/// Generates for many requests with continuous batching. The oldest requests run, as many as the
/// executor has runs; a step gives each decoding one its row and fills the rest with prompts.
/// When memory runs out the youngest gives its own back, and is read again later.
/// One thread drives it. The executor must outlive it.
class Engine {
 public:
  explicit Engine(Executor& executor);
  ~Engine();

  /// Queues a request, or refuses it.
  RequestId submit(GenerationRequest request);
  /// Drops a request without calling `on_finish`. Does nothing if it has finished.
  void cancel(RequestId id);

  /// Runs one step, if there is a request, and calls the callbacks that are due. After an exception
  /// from a callback or the device, the engine may only be destroyed.
  void step();
  /// Steps until every request has finished.
  void drain();

  /// The most requests that run at once.
  int32_t parallel() const { return executor_.limits().runs; }
  /// Requests that run or wait.
  int64_t pending() const { return std::ssize(requests_); }

 private:
  struct Batch;

  Batch next_batch();
  void preempt_youngest(const char* cause);
  void retire_finished();

  Executor& executor_;
  /// The first `window_` of them run. The others hold no device memory.
  std::map<RequestId, std::unique_ptr<Sequence>> requests_;
  /// Shrinks with a preemption, and grows by one with each request that leaves.
  int32_t window_;
  RequestId next_id_ = 0;
};

}  // namespace reprise
