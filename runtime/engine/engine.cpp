#include "runtime/engine/engine.h"

#include <algorithm>

#include "kernels/support/format.h"
#include "runtime/engine/sequence.h"
#include "runtime/support/log.h"

namespace reprise {

/// Run i belongs to sequence i.
struct Engine::Batch {
  std::vector<Sequence*> sequences;
  std::vector<Run> runs;
};

Engine::Engine(Executor& executor) : executor_(executor), window_(parallel()) {}

Engine::~Engine() = default;

RequestId Engine::submit(GenerationRequest request) {
  requests_.emplace(next_id_, std::make_unique<Sequence>(std::move(request), executor_));
  return next_id_++;
}

void Engine::cancel(RequestId id) {
  if (requests_.erase(id) == 0) return;
  window_ = requests_.empty() ? parallel() : std::min(window_ + 1, parallel());
}

void Engine::step() {
  if (requests_.empty()) return;
  const Batch batch = next_batch();
  std::optional<StepResults> results;
  try {
    results = executor_.step(batch.runs);
  } catch (const OutOfMemory& error) {
    preempt_youngest(error.what());
  }
  for (size_t i = 0; results && i < batch.runs.size(); ++i) {
    batch.sequences[i]->absorb(batch.runs[i], *results);
  }
  retire_finished();
}

void Engine::drain() {
  while (!requests_.empty()) step();
}

Engine::Batch Engine::next_batch() {
  std::vector<Sequence*> running;
  for (const auto& [id, sequence] : requests_) {
    if (std::ssize(running) == window_) break;
    running.push_back(sequence.get());
  }
  // Decoding goes first, so that a long prompt never stops an answer.
  std::ranges::stable_partition(running, [](const Sequence* each) { return each->unread() == 1; });

  Batch batch;
  int32_t rows_left = executor_.limits().rows;
  int32_t seen_left = executor_.limits().seen;
  for (Sequence* sequence : running) {
    int32_t rows = std::min(sequence->unread(), rows_left);
    if (rows == sequence->unread()) {
      // The first list always fits. Without room for its list, a last token waits a step.
      if (sequence->seen_count() <= seen_left) {
        seen_left -= sequence->seen_count();
      } else {
        --rows;
      }
    }
    if (rows == 0) continue;
    rows_left -= rows;
    batch.sequences.push_back(sequence);
    batch.runs.push_back(sequence->next_run(rows));
  }
  return batch;
}

void Engine::preempt_youngest(const char* cause) {
  const auto running = static_cast<int32_t>(std::min<int64_t>(window_, pending()));
  Sequence& youngest = *std::next(requests_.begin(), running - 1)->second;
  if (running == 1) {
    youngest.abandon(cause);
    return;
  }
  log_debug(text("a request gives way, and will be read again: {}", cause));
  youngest.evict();
  window_ = running - 1;
}

void Engine::retire_finished() {
  std::vector<RequestId> finished;
  auto entry = requests_.begin();
  for (int32_t i = 0; i < window_ && entry != requests_.end(); ++i, ++entry) {
    if (entry->second->finished()) finished.push_back(entry->first);
  }
  for (const RequestId id : finished) {
    requests_.at(id)->deliver();
    cancel(id);
  }
}

}  // namespace reprise
