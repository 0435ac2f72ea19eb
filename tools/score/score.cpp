#include <nlohmann/json.hpp>

#include "compiler/compile_plan.h"
#include "kernels/support/format.h"
#include "runtime/plan/merge.h"
#include "runtime/plan/plan_file.h"
#include "runtime/plan/replay.h"
#include "tools/commands.h"
#include "tools/line_reader.h"
#include "tools/loaded_model.h"
#include "tools/output.h"
#include "tools/score/answer.h"
#include "tools/score/request.h"

namespace reprise {
namespace {

using Clock = std::chrono::steady_clock;

// Those given on the command line come first, and so hide a program's of the same name.
std::vector<Plan> plans_of(const ScoreCommand& command, const ModelFiles& files,
                           const ModelText& text) {
  std::vector<Plan> plans = compile_plan_files(command.plans, text);
  if (files.program)
    std::ranges::move(read_plans(files.program->root()), std::back_inserter(plans));
  return plans;
}

class Scorer {
 public:
  Scorer(const ScoreCommand& command, ModelFiles files)
      : command_(command),
        text_(files.checkpoint.folder, command.engine.chat_template),
        plans_(plans_of(command, files, text_)),
        model_(std::move(files), command.engine.device),
        executor_(*model_.device, model_.program, model_.weights,
                  with_cache(for_plans(command.engine.executor()), command.engine.cache)),
        cache_(*model_.device, model_.program, executor_, command.engine.cache),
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

  Plan bound_plan(const OrderedJson& body) const {
    const JsonFields fields(body, "");
    const TokenizerSource tokenizer = tokenizer_of(text_);
    const bool is_own = fields.has("prompt") || fields.has("messages");
    if (is_own && fields.has("plan"))
      fields.refuse("plan", "a request with a prompt is its own plan");
    if (is_own || (plans_.empty() && !fields.has("plan") && !fields.has("holes"))) {
      return bind_plan(compile_plan(plan_of_request(body, text_), tokenizer), read_holes(fields),
                       tokenizer);
    }
    for (const char* name :
         {"candidates", "questions", "labels", "hidden", "head", "tools", "chat_template_kwargs"}) {
      if (fields.has(name))
        fields.refuse(name, "a line without a prompt runs a compiled plan, which it cannot change");
    }
    const bool is_implied = plans_.size() == 1 && !fields.has("plan");
    return bind_plan(is_implied ? plans_[0] : plan_named(plans_, fields.string("plan", "")),
                     read_holes(fields), tokenizer);
  }

  Pending prepare(const Line& line) {
    const Clock::time_point start = Clock::now();
    Pending pending{line.number};
    try {
      const OrderedJson body = parse_ordered_json(line.contents(), "");
      Plan plan = bound_plan(body);
      if (!head_ && std::ranges::any_of(plan.results, wants_head)) fail("head needs --head FILE");
      pending.bound = {command_.no_share ? share_nothing(plan) : std::move(plan),
                       JsonFields(body, "").string("cache_salt", "")};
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
