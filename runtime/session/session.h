#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <variant>
#include <vector>

#include "runtime/cache/device_cache.h"
#include "runtime/scheduler/scheduler.h"
#include "runtime/session/loaded_model.h"

namespace reprise {

inline constexpr int32_t kGpuMaxStepMs = 60;
inline constexpr int32_t kCpuMaxStepMs = 500;

struct SessionOptions {
  /// The session adds the cache's share of memory to it.
  ExecutorOptions executor;
  CacheOptions cache;
  /// The most sequences that generate at once. The executor's runs also limit it.
  int32_t parallel = kMaxRuns;
  /// The longest that a step should take while a sequence decodes in it. 0 is the device's default.
  int32_t max_step_ms = 0;
  /// The chat template's identity, which the disk tier's includes.
  std::string chat_template;
  /// If set, it runs in place of the model's own program, over the same weights.
  const Program* program = nullptr;
};

/// What a session has done and holds. Any thread may read it. A token is counted before its
/// request's callbacks see it.
struct SessionStatistics {
  std::atomic<int64_t> prompt_tokens = 0;
  std::atomic<int64_t> cached_tokens = 0;
  /// Those of generations, by the slowest Tier that they came from.
  std::array<std::atomic<int64_t>, kTiers> cached_tokens_by_tier{};
  std::atomic<int64_t> generated_tokens = 0;
  std::atomic<int64_t> drafted_tokens = 0;
  std::atomic<int64_t> accepted_tokens = 0;
  // These are as of the last step's end.
  std::atomic<int64_t> running = 0;
  std::atomic<int64_t> waiting = 0;
  std::atomic<int64_t> cache_device_bytes = 0;
  std::atomic<int64_t> cache_ram_bytes = 0;
  std::atomic<int64_t> cache_promoted_bytes = 0;
  std::atomic<int64_t> cache_evictions = 0;
  std::atomic<int64_t> preemptions = 0;
  /// See Scheduler::sequence_bytes.
  std::atomic<int64_t> sequence_bytes = 0;
  std::atomic<int64_t> encoded_images = 0;
  // See ExpertCounts and Executor::expert_slots.
  std::atomic<int64_t> expert_hits = 0;
  std::atomic<int64_t> expert_misses = 0;
  std::atomic<int64_t> expert_fetched_bytes = 0;
  std::atomic<int64_t> expert_slots = 0;
  // These are set at the start.
  /// By Tier. Null where there is no ColdStore.
  std::array<const ColdCounts*, kTiers> cold{};
  /// All that sequences and the cache may take of the device, and that as pages.
  int64_t heap_bytes = 0;
  int64_t heap_pages = 0;
};

/// Names a job: requests that were submitted together, and are cancelled together.
using JobId = uint64_t;

/// A model that answers requests in tokens: its device, weights, executor, cache and scheduler.
///
/// Any thread may submit and cancel. One thread runs the steps, and with them every callback: the
/// session's own after `start`, or else the client's, through `step`. A client that both submits
/// and steps gets the same batches and hits in every run.
class Session {
 public:
  using Request = std::variant<GenerationRequest, ScoringRequest>;
  /// Makes the request at that place of a job. Each place is asked for at most once, in order.
  using RequestMaker = std::function<Request(int64_t)>;

  Session(std::unique_ptr<const LoadedModel> model, const SessionOptions& options);
  /// Borrows the model, so that several sessions can share its weights.
  Session(const LoadedModel& model, const SessionOptions& options);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  /// Drops the requests that are left, and waits while the cache saves what its disk tier lacks.
  ~Session();

  /// Queues all of the requests, or refuses and queues none. They reach the scheduler in order and
  /// before the same step, but only `parallel` at a time, so that a large job lets others in. Each
  /// ends with one call of its `on_finish`, unless it is dropped first.
  JobId submit(std::vector<Request> requests);
  JobId submit(Request request);
  /// The same for a job whose requests are made only when their turn comes, so that those which
  /// wait take no memory. `make` is a callback like any other, and what it makes must pass `check`.
  JobId submit(int64_t count, RequestMaker make);
  /// Refuses what `submit` would.
  void check(const GenerationRequest& request) const { check_request(request, executor_); }
  /// Drops what is left of a job within a step; its callbacks may run until then. The cache keeps
  /// what was read. Does nothing if the job has ended.
  void cancel(JobId id);
  /// Calls `visit` before the next step, as a callback, unless the session fails or ends first.
  void between_steps(std::function<void()> visit);

  /// Runs steps on the session's own thread from now on. If the device or a callback throws there,
  /// every request fails with that error, later ones too, and `on_failure` is called.
  void start(std::function<void()> on_failure = {});
  /// What stopped the session's thread, if anything has.
  std::optional<Error> failure() const;
  /// How long the session's thread has been in its current step; zero while it has no work.
  std::chrono::steady_clock::duration time_in_step() const;

  // These four are for a session that was not started. After an exception from the device or a
  // callback, it may only be destroyed.
  void step();
  /// Steps until no request is left.
  void drain();
  /// Runs a request to its end, and throws if it fails. The result stands in for `on_finish`.
  Generation run(GenerationRequest request);
  PlanOutcome run(ScoringRequest request);

  /// Requests that were submitted, and have neither ended nor been dropped.
  int64_t pending() const { return pending_; }
  const SessionStatistics& statistics() const { return statistics_; }
  const LoadedModel& model() const { return model_; }
  int32_t context() const { return executor_.context(); }
  int32_t parallel() const { return scheduler_.parallel(); }

  // These two are for measuring and for hooks such as `on_step`, while no step can run.
  Executor& executor() { return executor_; }
  /// Null if the cache is off.
  PrefixCache* cache() { return cache_.get(); }
  /// Hands `sink` the plan of what ran for each request, on the thread that runs the steps. Call it
  /// before the first request.
  void record_plans(PlanSink sink) { scheduler_.record_plans(std::move(sink)); }

 private:
  struct Scheduled {
    RequestId id = 0;
    /// Ends the request with an error, once the scheduler cannot.
    std::function<void(const Error&)> fail;
  };

  struct Job {
    int64_t waiting() const { return count - made; }
    void fail_waiting(const Error& error);

    RequestMaker make;
    int64_t count = 0;
    int64_t made = 0;
    std::list<Scheduled> scheduled;
  };

  bool has_news() const {
    return !arrivals_.empty() || !cancellations_.empty() || !visits_.empty();
  }
  void run_thread(const std::stop_token& stop);
  void admit();
  void refill(JobId id);
  void drop(JobId id);
  void schedule(JobId id, Job& job, GenerationRequest request);
  void schedule(JobId id, Job& job, ScoringRequest request);
  template <typename AnyRequest>
  void hand_over(JobId id, Job& job, AnyRequest request);
  void publish();
  void fail_all(const Error& error);

  std::unique_ptr<const LoadedModel> owned_model_;
  const LoadedModel& model_;
  SessionStatistics statistics_;
  std::atomic<int64_t> pending_ = 0;
  /// The clock's epoch stands for no step.
  std::atomic<std::chrono::steady_clock::time_point> step_start_{};

  // Only the thread that runs the steps uses these.
  Executor executor_;
  DeviceCache cache_;
  Scheduler scheduler_;
  std::map<JobId, Job> jobs_;
  /// The jobs of the requests that ended in this step.
  std::vector<JobId> to_refill_;

  // The mutex guards these.
  mutable std::mutex mutex_;
  std::condition_variable_any has_news_;
  std::map<JobId, Job> arrivals_;
  std::vector<JobId> cancellations_;
  std::vector<std::function<void()>> visits_;
  JobId next_job_ = 0;
  std::optional<Error> failure_;

  std::jthread thread_;
};

}  // namespace reprise
