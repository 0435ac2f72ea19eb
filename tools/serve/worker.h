#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <thread>

#include "runtime/engine/engine.h"
#include "runtime/plan/replay.h"
#include "tools/loaded_model.h"
#include "tools/model_text.h"
#include "tools/serve/job.h"
#include "tools/serve/metrics.h"

namespace reprise::serve {

/// The one thread that drives the device. Plans and generation take turns, step by step.
class Worker final : private PlanNeighbour {
 public:
  /// If the device fails, every job is abandoned and `failed` is raised.
  Worker(const LoadedModel& model, const EngineOptions& options, const ModelText& text,
         Metrics& metrics, const Wakeup& failed);
  ~Worker() override;

  /// For its limits, which never change.
  const Executor& executor() const { return executor_; }
  /// Its questions have been checked. It is dropped within a step of being released.
  void submit(std::shared_ptr<Job> job);
  std::optional<std::string> failure();

 private:
  struct Generating {
    std::shared_ptr<Job> job;
    std::vector<RequestId> requests;
    /// Of the job's questions.
    size_t submitted = 0;
  };

  void run(const std::stop_token& stop);
  void admit();
  void refill(Generating& generating);
  void replay_plans();
  void publish();
  void abandon_all(const std::string& cause);

  bool take_turn() override;
  bool give_way() override;

  const std::optional<Tokenizer>& tokenizer_;
  Metrics& metrics_;
  const Wakeup& failed_;
  Executor executor_;
  DeviceCache cache_;
  Engine engine_;
  PlanPlayer player_;

  std::list<Generating> generating_;
  /// The first `replaying_` are under way.
  std::deque<std::shared_ptr<Job>> plans_;
  size_t replaying_ = 0;
  bool plans_need_all_memory_ = false;

  std::mutex mutex_;
  std::condition_variable_any has_arrivals_;
  std::deque<std::shared_ptr<Job>> arrivals_;
  std::optional<std::string> failure_;
  std::jthread thread_;
};

}  // namespace reprise::serve
