#include "models/session/text_session.h"

#include <utility>

#include <nlohmann/json.hpp>

#include "models/scoring/answer.h"
#include "models/scoring/binding.h"
#include "runtime/support/log.h"

namespace reprise {

TextSession::TextSession(const EngineOptions& options, const std::optional<ScoringFiles>& scoring,
                         const Compiler& compiler, ModelText::Refusal refusal) {
  ModelFiles files =
      find_model(options, {.config = true, .text = true, .weights = true},
                 {.compiler = compiler, .bears_bad_text = refusal == ModelText::Refusal::kOnUse});
  text_.emplace(files.checkpoint.folder, options.chat_template, refusal);
  if (scoring) plans_ = plans_to_offer(scoring->plans, files, *text_, compiler);
  std::unique_ptr<const LoadedModel> model = load_model(std::move(files), options, compiler);
  if (scoring && !scoring->head.empty())
    head_.emplace(scoring->head, model->program.geometry().hidden);
  const SessionOptions wiring = session_options(options, *model->device, scoring.has_value());
  session_.emplace(std::move(model), wiring);
  if (const std::string split = session_->executor().expert_split(); !split.empty())
    log_info(split);
}

TextSession::TextSession(const LoadedModel& model, const EngineOptions& options) {
  text_.emplace(model.folder, options.chat_template);
  session_.emplace(model, session_options(options, *model.device, /*scores=*/true));
}

BoundPlan TextSession::read_scoring(const OrderedJson& body) const {
  return bind_request(body, *text_, plans_, head_.has_value());
}

OrderedJson TextSession::scoring_answer(const BoundPlan& bound, const PlanOutcome& outcome,
                                        ScoringTimes times) const {
  if (outcome.error) throw Error(*outcome.error, outcome.error_code);
  OrderedJson answer = score_answer(bound.plan, outcome, head_);
  answer["timings"] = {{"compile_ms", times.compile_ms}, {"replay_ms", times.replay_ms}};
  return answer;
}

SessionOptions TextSession::session_options(EngineOptions options, const Device& device,
                                            bool scores) const {
  if (options.parallel == 0)
    options.parallel = device.kind() == DeviceKind::kCuda ? kGpuServeParallel : kCpuServeParallel;
  return {.executor = scores ? for_plans(options.executor()) : options.executor(),
          .cache = options.cache,
          .parallel = options.parallel,
          .max_step_ms = options.max_step_ms,
          .chat_template = text_->chat_template().identity()};
}

}  // namespace reprise
