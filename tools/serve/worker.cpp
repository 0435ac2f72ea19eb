#include "tools/serve/worker.h"

#include <algorithm>

#include "tools/serve/answer_feed.h"

namespace reprise::serve {
namespace {

int64_t tokens_of(const Plan& plan) {
  int64_t tokens = 0;
  for (const PlanNode& node : plan.nodes) tokens += std::ssize(node.piece.tokens);
  return tokens;
}

bool is_released(const std::shared_ptr<Job>& job) { return job->is_released; }

}  // namespace

Worker::Worker(const LoadedModel& model, const EngineOptions& options, const ModelText& text,
               Metrics& metrics, const Wakeup& failed)
    : tokenizer_(text.tokenizer()),
      metrics_(metrics),
      failed_(failed),
      executor_(*model.device, model.program, model.weights,
                with_cache(for_plans(options.executor()), options.cache)),
      cache_(*model.device, model.program, executor_, options.cache,
             model.sources(text.chat_template().identity())),
      engine_(executor_, cache_.get(), options.parallel),
      player_(executor_, cache_.get(), this),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

Worker::~Worker() = default;

void Worker::submit(std::shared_ptr<Job> job) {
  const std::scoped_lock lock(mutex_);
  if (failure_) return job->abandon(*failure_);
  arrivals_.push_back(std::move(job));
  has_arrivals_.notify_one();
}

std::optional<std::string> Worker::failure() {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

void Worker::run(const std::stop_token& stop) {
  try {
    while (true) {
      if (!plans_.empty()) replay_plans();
      engine_.step();
      admit();
      if (engine_.pending() > 0 || !plans_.empty()) continue;
      generating_.clear();
      std::unique_lock lock(mutex_);
      if (!has_arrivals_.wait(lock, stop, [&] { return !arrivals_.empty(); })) return;
      lock.unlock();
      admit();
    }
  } catch (const std::exception& error) {
    abandon_all(error.what());
  }
}

void Worker::admit() {
  std::erase_if(generating_, [&](const Generating& each) {
    if (!each.job->is_released) return false;
    for (const RequestId id : each.requests) engine_.cancel(id);
    return true;
  });
  std::unique_lock lock(mutex_);
  while (!arrivals_.empty()) {
    const std::shared_ptr<Job> job = std::move(arrivals_.front());
    arrivals_.pop_front();
    lock.unlock();
    if (job->plan) {
      plans_.push_back(job);
    } else if (!job->is_released) {
      generating_.emplace_back(job);
    }
    lock.lock();
  }
  lock.unlock();
  for (Generating& each : generating_) refill(each);
  publish();
}

// A job's further sequences join the queue as its first ones end, so other jobs get in between.
void Worker::refill(Generating& generating) {
  auto& [job, requests, submitted] = generating;
  if (submitted == job->questions.size()) return;
  std::erase_if(requests, [&](RequestId id) { return !engine_.is_pending(id); });
  while (submitted < job->questions.size() && std::ssize(requests) < engine_.parallel())
    requests.push_back(
        engine_.submit(feeding(job, std::move(job->questions[submitted++]), tokenizer_, metrics_)));
}

// Plans share a replay only as far as one step holds them, so a long one can be cancelled alone.
void Worker::replay_plans() {
  engine_.settle();
  std::erase_if(plans_, is_released);
  std::vector<BoundPlan> batch;
  int64_t tokens = 0;
  for (const std::shared_ptr<Job>& job : plans_) {
    tokens += tokens_of(job->plan->plan);
    if (!batch.empty() && tokens > executor_.limits().rows) break;
    batch.push_back(*job->plan);
  }
  replaying_ = batch.size();
  plans_need_all_memory_ = false;
  for (PlanOutcome& outcome : player_.replay(batch)) {
    metrics_.prompt_tokens += outcome.computed_tokens + outcome.cached_tokens;
    metrics_.cached_tokens += outcome.cached_tokens;
    plans_.front()->post(std::move(outcome));
    plans_.pop_front();
  }
}

bool Worker::take_turn() {
  if (std::all_of(plans_.begin(), plans_.begin() + replaying_, is_released)) return false;
  admit();
  try {
    if (!plans_need_all_memory_) engine_.step_beside();
  } catch (const Error& error) {
    // The player would take an Error for the plan's own.
    throw std::runtime_error(error.what());
  }
  return true;
}

bool Worker::give_way() {
  plans_need_all_memory_ = true;
  return engine_.give_way();
}

void Worker::publish() {
  const int64_t running = std::min<int64_t>(engine_.pending(), engine_.parallel());
  metrics_.running = running;
  metrics_.waiting = engine_.pending() - running;
  if (const PrefixCache* cache = cache_.get()) {
    metrics_.cache_device_bytes = static_cast<int64_t>(cache->device_bytes());
    metrics_.cache_ram_bytes = static_cast<int64_t>(cache->ram_bytes());
  }
}

void Worker::abandon_all(const std::string& cause) {
  const std::scoped_lock lock(mutex_);
  failure_ = cause;
  for (const Generating& each : generating_) each.job->abandon(cause);
  for (const auto* jobs : {&plans_, &arrivals_}) {
    for (const std::shared_ptr<Job>& job : *jobs) job->abandon(cause);
  }
  failed_.raise();
}

}  // namespace reprise::serve
