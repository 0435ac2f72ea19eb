#include "models/session/text_session.h"

#include <utility>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/adapters/adapter_files.h"
#include "models/images/image_reader.h"
#include "models/requests/attachments.h"
#include "models/scoring/answer.h"
#include "models/scoring/binding.h"
#include "models/scoring/captions.h"
#include "models/scoring/generating_plan.h"
#include "runtime/cache/shared/s3_settings.h"
#include "runtime/support/log.h"

namespace reprise {
namespace {

/// Null if the model has no tower, or its tokenizer has no tokens for images.
std::shared_ptr<const ImageReader> image_reader_for(const Program& program, const ModelText& model,
                                                    int32_t most_tokens) {
  const Program* tower = program.tower();
  if (tower == nullptr || !model.tokenizer()) return nullptr;
  const auto id_of = [&](std::string_view token) { return model.tokenizer()->find(token); };
  if (!std::ranges::all_of(kImageTokens,
                           [&](std::string_view token) { return id_of(token).has_value(); }))
    return nullptr;
  return std::make_shared<const ImageReader>(
      tower_shape_of(*tower).limited_to(most_tokens), tower_identity_of(*tower),
      ImageReader::Markup{*id_of(kImageTokens[0]), *id_of(kImageTokens[1])});
}

}  // namespace

TextSession::TextSession(const EngineOptions& options, const std::optional<ScoringFiles>& scoring,
                         const Compiler& compiler, ModelText::Refusal refusal) {
  // What is wrong with it shows before the weights are fetched.
  if (options.cache.is_on && !options.cache.remote.empty())
    std::ignore = shared::S3Settings(options.cache.remote);
  ModelFiles files =
      find_model(options, {.config = true, .text = true, .weights = true},
                 {.compiler = compiler, .bears_bad_text = refusal == ModelText::Refusal::kOnUse});
  text_.emplace(files.checkpoint.folder, options.chat_template, refusal);
  if (scoring) plans_ = plans_to_offer(scoring->plans, files, *text_, compiler);
  std::unique_ptr<const LoadedModel> model = load_model(std::move(files), options, compiler);
  if (scoring && !scoring->head.empty())
    head_.emplace(scoring->head, model->program.geometry().hidden);
  const SessionOptions wiring =
      session_options(options, *model->device, scoring && scoring->is_wide);
  session_.emplace(std::move(model), wiring);
  if (const std::string split = session_->executor().expert_split(); !split.empty())
    log_info(split);
  offer_extras(options);
}

TextSession::TextSession(const LoadedModel& model, const EngineOptions& options) {
  text_.emplace(model.folder, options.chat_template);
  session_.emplace(model, session_options(options, *model.device, /*scores=*/true));
  offer_extras(options);
}

void TextSession::offer_extras(const EngineOptions& options) {
  ModelExtras extras{
      .images = image_reader_for(session_->model().program, *text_, options.image_max_tokens),
      .context = session_->context()};
  if (adapters() != nullptr) {
    extras.adapter_named = [this](const std::string& name) {
      std::shared_ptr<const Adapter> adapter = adapters()->find(name);
      if (adapter || std::ranges::count(names_, name) > 0) return adapter;
      fail("model is '{}', which is neither this model's name nor a loaded adapter's",
           printable(name));
    };
  }
  text_->set_extras(std::move(extras));
  if (!options.lora_dir.empty()) lora_dir_ = std::filesystem::canonical(options.lora_dir);
  add_name(options.model);
}

void TextSession::add_name(const std::string& name) {
  if (adapters() != nullptr && adapters()->find(name))
    fail("an adapter has the model's own name, '{}'", printable(name));
  names_.push_back(name);
}

void TextSession::load_adapter(const std::string& name, const std::filesystem::path& path,
                               bool replaces) const {
  if (lora_dir_.empty()) fail("adapters can be loaded later only with ‹lora_dir›");
  if (std::ranges::count(names_, name) > 0) fail("'{}' is the model's own name", printable(name));
  // Links are followed first. The refusal is the same whether or not anything is there.
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(lora_dir_ / path, error);
  if (error || std::ranges::mismatch(lora_dir_, real).in1 != lora_dir_.end())
    fail("there is no '{}' in ‹lora_dir›", printable(path.string()));
  AssembledAdapter adapter = read_adapter(name, real, session_->model().program);
  adapters()->load(name, adapter.bytes, std::move(adapter.digest), replaces);
}

TextRequest TextSession::read_generation(const OrderedJson& body) const {
  const std::optional<FilledPlan> plan = fill_plan(body, *text_, plans_);
  TextRequest request = read_request({plan ? plan->body : body, ""}, *text_);
  if (plan) plan->mark_head(request);
  return request;
}

RetrievalModel TextSession::for_retrieval(const std::string& name) const {
  const LoadedModel& model = session_->model();
  const std::scoped_lock lock(declaring_);
  if (!declared_) declared_.emplace(model.folder, model.program.geometry().hidden);
  return {*text_, *declared_, model.program.geometry().hidden, name};
}

BoundPlan TextSession::read_scoring(const OrderedJson& body) const {
  return bind_request(body, *text_, plans_, head_.has_value());
}

OrderedJson TextSession::scoring_answer(const BoundPlan& bound, const PlanOutcome& outcome,
                                        ScoringTimes times) const {
  if (outcome.error) throw Error(*outcome.error, outcome.error_code);
  OrderedJson answer = score_answer(bound.plan, outcome, head_);
  add_captions(answer, bound.captions);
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
