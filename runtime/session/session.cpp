#include "runtime/session/session.h"

#include <exception>
#include <new>
#include <utility>

#include "runtime/program/costs.h"

namespace reprise {
namespace {

using Clock = std::chrono::steady_clock;

const Program& program_of(const LoadedModel& model, const SessionOptions& options) {
  return options.program != nullptr ? *options.program : model.program;
}

StepPacer::Settings pace_of(const LoadedModel& model, const SessionOptions& options) {
  double row_flops = 0;
  double key_flops = 0;
  for (const OperationCost& cost : costs_of(program_of(model, options))) {
    row_flops += cost.is_in_head ? 0 : cost.flops_per_row;
    key_flops += cost.flops_per_key;
  }
  const bool is_gpu = model.device->kind() == DeviceKind::kCuda;
  const int32_t usual = is_gpu ? kGpuMaxStepMs : kCpuMaxStepMs;
  StepPacer::Settings pace{
      static_cast<double>(options.max_step_ms > 0 ? options.max_step_ms : usual)};
  // Attention reaches about four fifths of the products' rate.
  if (key_flops > 0) pace.keys_per_row = 0.8 * row_flops / key_flops;
  return pace;
}

void fail_with(const std::function<void(Generation)>& on_finish, const Error& error) {
  if (!on_finish) return;
  on_finish(
      {.finish_reason = FinishReason::kFailed, .error = error.what(), .error_code = error.code()});
}

void fail_with(const std::function<void(PlanOutcome)>& on_finish, const Error& error) {
  if (on_finish) on_finish({.error = error.what(), .error_code = error.code()});
}

/// The exception in flight, which has stopped the session's thread.
Error current_failure() {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return OutOfMemory("the host is out of memory");
  } catch (const Error& error) {
    // It is no fault of the requests that it ends.
    return error.code() == ErrorCode::kInvalid ? Error(error.what(), ErrorCode::kInternal) : error;
  } catch (const std::exception& error) {
    return Error(error.what(), ErrorCode::kInternal);
  }
}

}  // namespace

void Session::Job::fail_waiting(const Error& error) {
  while (waiting() > 0)
    std::visit([&](const auto& request) { fail_with(request.on_finish, error); }, make(made++));
}

Session::Session(std::unique_ptr<const LoadedModel> model, const SessionOptions& options)
    : Session(*model, options) {
  owned_model_ = std::move(model);
}

Session::Session(const LoadedModel& model, const SessionOptions& options)
    : model_(model),
      executor_(*model.device, program_of(model, options), model.weights,
                with_cache(options.executor, options.cache)),
      cache_(*model.device, program_of(model, options), executor_, options.cache,
             {model.folder, options.chat_template, model.stamps}),
      scheduler_(executor_, cache_.get(), options.parallel, pace_of(model, options)) {
  for (const Tier tier : {Tier::kDisk, Tier::kRemote}) {
    const ColdStore* store = cache() != nullptr ? cache()->cold_store(tier) : nullptr;
    if (store != nullptr) statistics_.cold[static_cast<size_t>(tier)] = &store->counts();
  }
  const Heap& heap = executor_.heap();
  statistics_.heap_bytes = static_cast<int64_t>(heap.bytes());
  if (const size_t page = heap.layout().block_bytes(BlockKind::kPage); page > 0)
    statistics_.heap_pages = static_cast<int64_t>(heap.bytes() / page);
}

Session::~Session() = default;

JobId Session::submit(std::vector<Request> requests) {
  for (const Request& request : requests) {
    if (const auto* generation = std::get_if<GenerationRequest>(&request)) check(*generation);
  }
  const int64_t count = std::ssize(requests);
  return submit(
      count, [all = std::move(requests)](int64_t place) mutable { return std::move(all[place]); });
}

JobId Session::submit(int64_t count, RequestMaker make) {
  Job job{std::move(make), count};
  std::unique_lock lock(mutex_);
  const JobId id = next_job_++;
  if (failure_) {
    // It is set once, so it can be read without the lock, which a callback may want.
    lock.unlock();
    job.fail_waiting(*failure_);
    return id;
  }
  arrivals_.emplace(id, std::move(job));
  pending_ += count;
  has_news_.notify_one();
  return id;
}

JobId Session::submit(Request request) {
  std::vector<Request> one;
  one.push_back(std::move(request));
  return submit(std::move(one));
}

void Session::cancel(JobId id) {
  const std::scoped_lock lock(mutex_);
  if (failure_) return;
  cancellations_.push_back(id);
  has_news_.notify_one();
}

void Session::between_steps(std::function<void()> visit) {
  const std::scoped_lock lock(mutex_);
  if (failure_) return;
  visits_.push_back(std::move(visit));
  has_news_.notify_one();
}

void Session::start(std::function<void()> on_failure) {
  thread_ = std::jthread([this, report = std::move(on_failure)](const std::stop_token& stop) {
    try {
      run_thread(stop);
    } catch (const std::exception&) {
      step_start_ = Clock::time_point();
      fail_all(current_failure());
      if (report) report();
    }
  });
}

std::optional<Error> Session::failure() const {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

Clock::duration Session::time_in_step() const {
  const Clock::time_point start = step_start_;
  return start == Clock::time_point() ? Clock::duration() : Clock::now() - start;
}

void Session::step() {
  admit();
  scheduler_.step();
  for (const JobId id : to_refill_) refill(id);
  to_refill_.clear();
  publish();
}

void Session::drain() {
  while (pending_ > 0) step();
}

Generation Session::run(GenerationRequest request) {
  Generation result;
  request.on_finish = [&](Generation generation) { result = std::move(generation); };
  submit(std::move(request));
  drain();
  if (result.finish_reason == FinishReason::kFailed) throw Error(result.error, result.error_code);
  return result;
}

PlanOutcome Session::run(ScoringRequest request) {
  PlanOutcome result;
  request.on_finish = [&](PlanOutcome outcome) { result = std::move(outcome); };
  submit(std::move(request));
  drain();
  if (result.error) throw Error(*result.error, result.error_code);
  return result;
}

void Session::run_thread(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    step_start_ = Clock::now();
    step();
    if (!jobs_.empty()) continue;
    step_start_ = Clock::time_point();
    std::unique_lock lock(mutex_);
    has_news_.wait(lock, stop, [&] { return has_news(); });
  }
  // The cache keeps what a cancelled request has read.
  admit();
  while (!jobs_.empty()) drop(jobs_.begin()->first);
}

void Session::admit() {
  std::unique_lock lock(mutex_);
  if (!has_news()) return;
  const JobId first_arrival = arrivals_.empty() ? next_job_ : arrivals_.begin()->first;
  jobs_.merge(arrivals_);
  const std::vector<JobId> cancelled = std::exchange(cancellations_, {});
  const std::vector<std::function<void()>> visits = std::exchange(visits_, {});
  lock.unlock();
  for (const std::function<void()>& visit : visits) visit();
  for (const JobId id : cancelled) drop(id);
  for (auto job = jobs_.lower_bound(first_arrival); job != jobs_.end();) refill((job++)->first);
  publish();
}

void Session::refill(JobId id) {
  const auto found = jobs_.find(id);
  if (found == jobs_.end()) return;
  Job& job = found->second;
  while (job.waiting() > 0 && std::ssize(job.scheduled) < parallel()) {
    Request next = job.make(job.made++);
    std::visit([&](auto& request) { schedule(id, job, std::move(request)); }, next);
  }
  if (job.scheduled.empty()) jobs_.erase(found);
}

void Session::drop(JobId id) {
  const auto job = jobs_.extract(id);
  if (job.empty()) return;
  for (const Scheduled& request : job.mapped().scheduled) scheduler_.cancel(request.id);
  pending_ -= std::ssize(job.mapped().scheduled) + job.mapped().waiting();
}

void Session::schedule(JobId id, Job& job, GenerationRequest request) {
  request.on_progress = [this, then = std::move(request.on_progress), drafted = 0,
                         accepted = 0](const Generation& so_far) mutable {
    if (so_far.tokens.empty()) {
      statistics_.prompt_tokens += so_far.prompt_tokens;
      statistics_.cached_tokens += so_far.hit.position;
      statistics_.cached_tokens_by_tier[static_cast<size_t>(so_far.hit.tier)] +=
          so_far.hit.position;
    } else {
      ++statistics_.generated_tokens;
      statistics_.drafted_tokens += so_far.drafted_tokens - drafted;
      statistics_.accepted_tokens += so_far.accepted_tokens - accepted;
      drafted = so_far.drafted_tokens;
      accepted = so_far.accepted_tokens;
    }
    if (then) then(so_far);
  };
  hand_over(id, job, std::move(request));
}

void Session::schedule(JobId id, Job& job, ScoringRequest request) {
  request.on_finish = [this, then = std::move(request.on_finish)](PlanOutcome outcome) {
    statistics_.prompt_tokens += outcome.computed_tokens + outcome.cached_tokens;
    statistics_.cached_tokens += outcome.cached_tokens;
    if (then) then(std::move(outcome));
  };
  hand_over(id, job, std::move(request));
}

template <typename AnyRequest>
void Session::hand_over(JobId id, Job& job, AnyRequest request) {
  const auto entry = job.scheduled.emplace(job.scheduled.end());
  entry->fail = [then = request.on_finish](const Error& error) { fail_with(then, error); };
  request.on_finish = [this, id, &job, entry, then = std::move(request.on_finish)](auto result) {
    to_refill_.push_back(id);
    --pending_;
    if (then) then(std::move(result));
    // Only now, so that a callback which throws hears of the failure, and nobody waits for ever.
    job.scheduled.erase(entry);
  };
  if constexpr (std::is_same_v<AnyRequest, GenerationRequest>) {
    entry->id = scheduler_.submit(std::move(request), /*group=*/id + 1);
  } else {
    entry->id = scheduler_.submit(std::move(request));
  }
}

void Session::publish() {
  statistics_.running = scheduler_.running();
  statistics_.waiting = scheduler_.pending() - scheduler_.running();
  statistics_.preemptions = scheduler_.preemptions();
  statistics_.sequence_bytes = static_cast<int64_t>(scheduler_.sequence_bytes());
  statistics_.encoded_images = executor_.encoded_images();
  const ExpertCounts experts = executor_.expert_counts();
  statistics_.expert_hits = experts.hits;
  statistics_.expert_misses = experts.misses;
  statistics_.expert_fetched_bytes = experts.fetched_bytes;
  statistics_.expert_slots = executor_.expert_slots();
  if (const PrefixCache* held = cache()) {
    statistics_.cache_device_bytes = static_cast<int64_t>(held->device_bytes());
    statistics_.cache_ram_bytes = static_cast<int64_t>(held->ram_bytes());
    statistics_.cache_promoted_bytes = static_cast<int64_t>(held->promoted_bytes());
    statistics_.cache_evictions = held->evictions();
  }
}

void Session::fail_all(const Error& error) {
  {
    const std::scoped_lock lock(mutex_);
    failure_ = error;
    jobs_.merge(arrivals_);
  }
  pending_ = 0;
  for (auto& [id, job] : jobs_) {
    for (const Scheduled& request : job.scheduled) request.fail(error);
    job.fail_waiting(error);
  }
}

}  // namespace reprise
