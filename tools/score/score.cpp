#include <nlohmann/json.hpp>

#include "kernels/support/error.h"
#include "runtime/plan/merge.h"
#include "runtime/plan/replay.h"
#include "tools/commands.h"
#include "tools/line_reader.h"
#include "tools/loaded_model.h"
#include "tools/output.h"
#include "tools/score/answer.h"
#include "tools/score/binding.h"

namespace reprise {
namespace {

using Clock = std::chrono::steady_clock;

class Scorer {
 public:
  Scorer(const ScoreCommand& command, ModelFiles files)
      : command_(command),
        text_(files.checkpoint.folder, command.engine.chat_template),
        plans_(plans_to_offer(command.plans, files, text_)),
        model_(std::move(files), command.engine.device),
        executor_(*model_.device, model_.program, model_.weights,
                  with_cache(for_plans(command.engine.executor()), command.engine.cache)),
        cache_(*model_.device, model_.program, executor_, command.engine.cache,
               model_.sources(text_.chat_template().identity())),
        player_(executor_, command.no_share ? nullptr : cache_.get()) {
    if (!command.head.empty()) head_.emplace(command.head, executor_.geometry().hidden);
  }

  /// Returns whether every line was answered.
  bool answer_lines(LineReader& input) {
    while (std::optional<Line> line = input.next(/*wait=*/true)) {
      std::vector<Pending> batch;
      for (; line; line = std::ssize(batch) < command_.engine.parallel ? input.next(/*wait=*/false)
                                                                       : std::nullopt) {
        batch.push_back(prepare(*line));
      }
      answer(batch);
    }
    return all_answered_;
  }

 private:
  struct Pending {
    int64_t line;
    BoundPlan bound;
    std::optional<std::string> error;
    double compile_ms = 0;
  };

  Pending prepare(const Line& line) {
    const Clock::time_point start = Clock::now();
    Pending pending{line.number};
    try {
      pending.bound =
          bind_request(parse_ordered_json(line.contents(), ""), text_, plans_, head_.has_value());
      if (command_.no_share) pending.bound.plan = share_nothing(pending.bound.plan);
    } catch (const Error& error) {
      pending.error = error.what();
    }
    pending.compile_ms = milliseconds_since(start);
    return pending;
  }

  void answer(std::vector<Pending>& batch) {
    const Clock::time_point start = Clock::now();
    // A line that was refused stands in the batch as an empty plan.
    std::vector<BoundPlan> plans;
    plans.reserve(batch.size());
    for (Pending& pending : batch) plans.push_back(std::move(pending.bound));
    const std::vector<PlanOutcome> outcomes = player_.replay(plans);
    const double replay_ms = milliseconds_since(start);
    for (size_t i = 0; i < batch.size(); ++i) {
      const Pending& pending = batch[i];
      if (const auto& error = pending.error ? pending.error : outcomes[i].error) {
        print(refused_line(pending.line, *error));
        all_answered_ = false;
        continue;
      }
      OrderedJson answer = score_answer(plans[i].plan, outcomes[i], head_);
      answer["timings"] = {{"compile_ms", pending.compile_ms}, {"replay_ms", replay_ms}};
      print(as_line(answer));
    }
  }

  const ScoreCommand& command_;
  ModelText text_;
  std::vector<Plan> plans_;
  LoadedModel model_;
  Executor executor_;
  DeviceCache cache_;
  PlanPlayer player_;
  std::optional<LinearHead> head_;
  bool all_answered_ = true;
};

}  // namespace

int execute(const ScoreCommand& command) {
  LineReader input(command.requests);
  Scorer scorer(command,
                find_model(command.engine, {.config = true, .text = true, .weights = true}));
  return scorer.answer_lines(input) ? 0 : 1;
}

}  // namespace reprise
