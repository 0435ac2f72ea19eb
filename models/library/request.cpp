#include "models/scoring/request.h"

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/library/mailbox.h"
#include "models/library/session.h"
#include "models/requests/json_output.h"
#include "models/requests/salt.h"
#include "models/scoring/binding.h"
#include "runtime/support/log.h"

using namespace reprise;

struct reprise_request {
  explicit reprise_request(const reprise_session* owner) : open(required(owner, "session")->open) {}

  void generate(TextRequest request) {
    fields.emplace(request);
    for (const Warning& warning : request.warnings)
      log_warning(text("a request is served with the warning {}", warning.code));
    job = open->model.session().submit(
        with_answer_feed(std::move(request), open->model.text(),
                         {[to = mailbox](AnswerUpdate update) { to->post(std::move(update)); }}));
  }

  void score(BoundPlan plan) {
    bound = std::move(plan);
    compile_ms = milliseconds_since(std::exchange(start, Mailbox::Clock::now()));
    job = open->model.session().submit(ScoringRequest{
        .plan = bound,
        .on_finish = [to = mailbox](PlanOutcome outcome) { to->post(std::move(outcome)); }});
  }

  /// The request must have ended well.
  OrderedJson answer() const {
    if (fields) return answer_json(mailbox->answer, *fields);
    const std::chrono::duration<double, std::milli> replay = mailbox->end_time - start;
    return open->model.scoring_answer(bound, mailbox->outcome,
                                      {compile_ms, to_microseconds(replay.count())});
  }

  /// The request must have ended well.
  void list_scores() {
    const PlanOutcome& outcome = mailbox->outcome;
    for (size_t i = results.size(); i < outcome.results.size(); ++i) {
      const ResultValues& each = outcome.results[i];
      results.push_back({bound.plan.results[i].name.c_str(), each.tokens.data(), each.tokens.size(),
                         each.values.data(), each.values.size()});
    }
    scores = {results.data(), results.size(), outcome.computed_tokens, outcome.cached_tokens};
  }

  std::shared_ptr<OpenSession> open;
  /// The session's thread shares it, and may still post to it after the request is freed.
  std::shared_ptr<Mailbox> mailbox = std::make_shared<Mailbox>();
  JobId job = 0;
  /// Set for generation.
  std::optional<AnswerFields> fields;

  // These three are for a plan.
  BoundPlan bound;
  Mailbox::Clock::time_point start = Mailbox::Clock::now();
  double compile_ms = 0;

  // The caller has pointers into these.
  Delta last_delta{};
  reprise_delta delta{};
  std::string json;
  std::vector<reprise_result> results;
  reprise_scores scores{};
};

namespace {

template <typename Submit>
reprise_status start_request(const reprise_session* session, reprise_request** request,
                             const Submit& submit) {
  return guarded([&] {
    required(request, "request");
    auto handle = std::make_unique<reprise_request>(session);
    submit(*handle, std::as_const(handle->open->model));
    *request = handle.release();
  });
}

std::map<std::string, Piece> values_of(std::span<const reprise_hole> holes) {
  std::map<std::string, Piece> values;
  for (const reprise_hole& hole : holes) {
    const auto [entry, is_new] = values.try_emplace(required(hole.name, "holes[].name"));
    if (!is_new) fail("the hole '{}' is given twice", printable(hole.name));
    if (hole.text != nullptr) {
      entry->second = Piece::of(std::string(hole.text, hole.size));
    } else {
      const std::span<const int32_t> ids = required(hole.tokens, hole.size, "holes[].tokens");
      entry->second = Piece::of(std::vector(ids.begin(), ids.end()));
    }
  }
  return values;
}

reprise_delta_kind kind_of(Delta::Kind kind) {
  switch (kind) {
    case Delta::Kind::kReasoning:
      return REPRISE_DELTA_REASONING;
    case Delta::Kind::kCall:
      return REPRISE_DELTA_CALL;
    case Delta::Kind::kArguments:
      return REPRISE_DELTA_ARGUMENTS;
    case Delta::Kind::kText:
      break;
  }
  return REPRISE_DELTA_TEXT;
}

}  // namespace

reprise_status reprise_generate(reprise_session* session, const char* body,
                                reprise_request** request) {
  return start_request(session, request, [&](reprise_request& handle, const TextSession& model) {
    handle.generate(model.read_generation(parse_body(body)));
  });
}

reprise_status reprise_score(reprise_session* session, const char* body,
                             reprise_request** request) {
  return start_request(session, request, [&](reprise_request& handle, const TextSession& model) {
    handle.score(model.read_scoring(parse_body(body)));
  });
}

reprise_status reprise_replay(reprise_session* session, const char* plan, const reprise_hole* holes,
                              size_t count, const char* cache_salt, reprise_request** request) {
  return start_request(session, request, [&](reprise_request& handle, const TextSession& model) {
    const std::map<std::string, Piece> values = values_of(required(holes, count, "holes"));
    BoundPlan bound =
        bind_compiled(plan_named(model.plans(), required(plan, "plan")), values, model.text());
    bound.cache_salt = held_salt(cache_salt != nullptr ? cache_salt : "");
    handle.score(std::move(bound));
  });
}

reprise_status reprise_request_next(reprise_request* request, int64_t timeout_ms,
                                    const reprise_delta** delta) {
  return guarded([&] {
    required(delta, "delta");
    std::optional<Delta> next = required(request, "request")->mailbox->await_delta(timeout_ms);
    *delta = next ? &request->delta : nullptr;
    if (!next) return;
    const Delta& kept = request->last_delta = std::move(*next);
    request->delta = {kind_of(kept.kind), kept.text.c_str(), kept.text.size()};
  });
}

reprise_status reprise_request_answer(reprise_request* request, int64_t timeout_ms,
                                      const char** json) {
  return guarded([&] {
    required(json, "json");
    required(request, "request")->mailbox->await_end(timeout_ms);
    if (request->json.empty()) request->json = as_text(request->answer());
    *json = request->json.c_str();
  });
}

reprise_status reprise_request_scores(reprise_request* request, int64_t timeout_ms,
                                      const reprise_scores** scores) {
  return guarded([&] {
    required(scores, "scores");
    if (required(request, "request")->fields) fail("a request to generate has no scores");
    request->mailbox->await_end(timeout_ms);
    request->list_scores();
    *scores = &request->scores;
  });
}

void reprise_request_cancel(reprise_request* request) {
  guarded([&] {
    if (request != nullptr && request->mailbox->cancel())
      request->open->model.session().cancel(request->job);
  });
}

void reprise_request_free(reprise_request* request) {
  reprise_request_cancel(request);
  delete request;
}
