#include "tools/batch/line_jobs.h"

#include "kernels/support/format.h"
#include "models/requests/json_output.h"
#include "models/scoring/generating_plan.h"
#include "runtime/support/log.h"
#include "tools/serve/api/api.h"

namespace reprise {
namespace {

using ApiReader = serve::ApiCall (*)(const OrderedJson&, const serve::ServedModel&);

ApiReader reader_of(const std::string& url) {
  if (url == "/v1/chat/completions") return serve::read_chat;
  if (url == "/v1/completions") return serve::read_completion;
  if (url == "/v1/responses") return serve::read_response;
  if (url == "/v1/messages") return serve::read_message;
  refuse_value("url", url,
               "it must be /v1/chat/completions, /v1/completions, /v1/responses, /v1/messages, "
               "/v1/embeddings, /v1/rerank or /v1/candidates");
}

struct Replying {
  void absorb(AnswerUpdate update) {
    if (update.has_failed()) failure = update.ending->generation.error;
    if (!failure) reply->absorb(std::move(update));
  }

  std::unique_ptr<serve::Reply> reply;
  std::optional<std::string> failure;
};

}  // namespace

void LineJobs::add_defaults(OrderedJson& body, const char* max_tokens) const {
  const JsonFields fields(body, "");
  for (const auto& entry : defaults_.items()) {
    const std::string name = entry.key() == "max_tokens" ? max_tokens : entry.key();
    if (!fields.has(name)) body[name] = entry.value();
  }
}

void LineJobs::log_warnings(const TextRequest& request) {
  for (const Warning& warning : request.warnings) {
    if (logged_warnings_.insert(warning.code).second)
      log_warning(text("a request is served with the warning {}", warning.code));
  }
}

TextRequest LineJobs::read_generation(OrderedJson body) {
  add_defaults(body);
  TextRequest request = model_.read_generation(body);
  log_warnings(request);
  return request;
}

LineJob LineJobs::generate(OrderedJson body) {
  TextRequest request = read_generation(std::move(body));
  const AnswerFields fields(request);
  const auto answer = std::make_shared<Answer>();
  model_.session().submit(
      with_answer_feed(std::move(request), model_.text(),
                       {[answer](AnswerUpdate update) { answer->add(std::move(update)); }}));
  return {[answer] { return answer->ending.has_value(); },
          [answer, fields] { return answer_json(std::move(*answer), fields); }};
}

LineJob LineJobs::submit(ScoringCall call, bool uses_cache) const {
  const auto outcome = std::make_shared<std::optional<PlanOutcome>>();
  model_.session().submit(
      ScoringRequest{.plan = std::move(call.bound),
                     .uses_cache = uses_cache,
                     .on_finish = [outcome](PlanOutcome result) { *outcome = std::move(result); }});
  return {[outcome] { return outcome->has_value(); },
          [outcome, word = std::move(call.word)] {
            const PlanOutcome& result = outcome->value();
            if (result.error) throw Error(*result.error, result.error_code);
            return word(result);
          }};
}

LineJob LineJobs::score(const OrderedJson& body, bool shares) const {
  const auto start = std::chrono::steady_clock::now();
  BoundPlan bound = model_.read_scoring(body);
  if (!shares) bound = share_nothing(bound);
  auto word = [&model = model_, bound, compile_ms = milliseconds_since(start),
               submitted = std::chrono::steady_clock::now()](const PlanOutcome& outcome) {
    return model.scoring_answer(bound, outcome, {compile_ms, milliseconds_since(submitted)});
  };
  return submit({std::move(bound), std::move(word)}, /*uses_cache=*/shares);
}

LineJob LineJobs::call_route(const std::string& url, OrderedJson body, const std::string& id) {
  if (url == "/v1/candidates") return score(body);
  if (url == "/v1/embeddings")
    return submit(read_embeddings(body, model_.for_retrieval(name_)), true);
  if (url == "/v1/rerank") return submit(read_reranking(body, model_.for_retrieval(name_)), true);
  const ApiReader read = reader_of(url);
  add_defaults(body, read == serve::read_response ? "max_output_tokens" : "max_tokens");
  body["stream"] = false;
  const std::optional<FilledPlan> plan = fill_plan(body, model_.text(), model_.plans());
  serve::ApiCall call =
      read(plan ? plan->body : body, {model_.text(), name_, model_.session().context()});
  if (plan) plan->mark_head(call.sequences.front());
  log_warnings(call.sequences.front());
  call.reply->pin(id);

  const auto state = std::make_shared<Replying>(std::move(call.reply));
  std::vector<Session::Request> requests;
  for (const TextRequest& sequence : call.sequences) {
    for (int32_t index = 0; index < call.per_prompt; ++index) {
      requests.emplace_back(
          with_answer_feed(serve::nth_answer(sequence, index), model_.text(),
                           {[state](AnswerUpdate update) { state->absorb(std::move(update)); }}));
    }
  }
  model_.session().submit(std::move(requests));
  return {[state] { return state->failure || state->reply->is_complete(); },
          [state] {
            if (state->failure) throw Error(*state->failure);
            return state->reply->body();
          }};
}

}  // namespace reprise
