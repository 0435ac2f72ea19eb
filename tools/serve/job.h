#pragma once

// What passes between a connection's thread and the engine's.

#include <atomic>
#include <chrono>
#include <mutex>

#include "models/text/answer/answer_parser.h"
#include "runtime/engine/generation.h"
#include "runtime/plan/rounds.h"
#include "runtime/plan/stretches.h"
#include "tools/serve/http/wakeup.h"

namespace reprise::serve {

/// One sequence to generate.
struct Question {
  /// Its callbacks are not set.
  GenerationRequest generation;
  AnswerForm form;
  /// The end of the prompt that counts as the answer's start.
  std::string opening;
  bool wants_scores = false;
  /// Its place among the request's answers.
  int32_t choice = 0;
  /// For a trace: where the user's messages start.
  std::vector<int32_t> user_starts;
};

struct Ending {
  Generation generation;
  std::optional<std::string> stop_string;
  int32_t reasoning_tokens = 0;
};

/// News of one sequence. The first has nothing but the hit.
struct Update {
  int32_t choice = 0;
  int32_t prompt_tokens = 0;
  int32_t cached_tokens = 0;
  /// In the second.
  std::vector<ScoredToken> prompt_scores;
  Deltas deltas;
  std::vector<ScoredToken> scores;
  std::optional<Ending> ending;
};

struct News {
  std::vector<Update> updates;
  std::optional<PlanOutcome> outcome;
  /// The job has ended without an answer.
  std::optional<std::string> failure;
};

/// A request's work: sequences to generate, or a plan to replay.
class Job {
 public:
  /// A job that does not stream wakes its reader only for an ending.
  explicit Job(bool streams) : streams_(streams) {}

  void post(Update update) {
    const bool wakes = streams_ || update.ending;
    add(wakes, [&] { news_.updates.push_back(std::move(update)); });
  }
  void post(PlanOutcome outcome) {
    add(true, [&] { news_.outcome = std::move(outcome); });
  }
  void abandon(const std::string& cause) {
    add(true, [&] { news_.failure = cause; });
  }

  const Wakeup& wakeup() const { return wakeup_; }
  News take() {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(is_raised_, false)) wakeup_.clear();
    return std::exchange(news_, {});
  }

  std::vector<Question> questions;
  std::optional<BoundPlan> plan;
  const std::chrono::steady_clock::time_point arrival = std::chrono::steady_clock::now();
  /// Nobody reads its news any more.
  std::atomic<bool> is_released = false;

 private:
  template <typename Change>
  void add(bool wakes, const Change& change) {
    const std::scoped_lock lock(mutex_);
    change();
    if (wakes && !std::exchange(is_raised_, true)) wakeup_.raise();
  }

  bool streams_;
  Wakeup wakeup_;
  std::mutex mutex_;
  News news_;
  bool is_raised_ = false;
};

}  // namespace reprise::serve
