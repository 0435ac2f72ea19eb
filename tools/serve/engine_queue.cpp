#include "tools/serve/engine_queue.h"

#include <map>
#include <set>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/scoring/generating_plan.h"
#include "tools/output.h"
#include "tools/serve/footprint.h"

namespace reprise::serve {
namespace {

using Clock = Connection::Clock;

std::string codes_of(std::span<const Warning> warnings) {
  std::set<std::string_view> codes;
  std::string joined;
  for (const Warning& warning : warnings) {
    if (codes.insert(warning.code).second)
      joined += text("{}{}", joined.empty() ? "" : ",", warning.code);
  }
  return joined;
}

/// By vLLM's `kv_transfer_params`, which a router adds.
Handover handover_in(const JsonFields& body) {
  const JsonFields params = body.object("kv_transfer_params");
  if (params.flag("do_remote_decode")) return Handover::kGives;
  return params.flag("do_remote_prefill") ? Handover::kTakes : Handover::kNone;
}

// Past this, the other replica had better read the prompt itself.
void await_handover(const Generation& generation) {
  constexpr std::chrono::seconds kLongest(10);
  if (generation.handed_over.valid()) generation.handed_over.wait_for(kLongest);
}

}  // namespace

/// A place among the requests that run or wait. Giving it up cancels what is left of the request,
/// and notes in its record how far it came.
class EngineQueue::Ticket {
 public:
  Ticket(const EngineQueue& queue, Progress& progress, Mailbox& mailbox)
      : queue_(queue), progress_(progress), mailbox_(mailbox) {
    if (++queue.metrics_->requests <= int64_t{queue.session_.parallel()} + queue.command_.max_queue)
      return;
    --queue.metrics_->requests;
    throw StatusError(
        429, text("too many requests are waiting; --max-queue is {}", queue.command_.max_queue),
        "rate_limit_exceeded", "queue_full");
  }
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;
  ~Ticket() {
    if (job_) queue_.session_.cancel(*job_);
    const int64_t prompt_tokens = progress_.prompt_tokens;
    progress_ = mailbox_.progress();
    progress_.prompt_tokens = prompt_tokens;
    --queue_.metrics_->requests;
  }

  void submit(int64_t count, Session::RequestMaker make) {
    job_ = queue_.session_.submit(count, std::move(make));
    mailbox_.on_refusal([&session = queue_.session_, job = *job_] { session.cancel(job); });
  }

 private:
  const EngineQueue& queue_;
  Progress& progress_;
  Mailbox& mailbox_;
  std::optional<JobId> job_;
};

/// What a trace needs of a call's prompts. Without a recorder it holds and does nothing.
class EngineQueue::Recording {
 public:
  Recording(simulate::TraceRecorder* recorder, const ApiCall& call)
      : recorder_(recorder), per_prompt_(call.per_prompt) {
    if (recorder == nullptr) return;
    for (const TextRequest& sequence : call.sequences)
      asked_.try_emplace(sequence.choice / per_prompt_, sequence.generation, sequence.user_starts);
  }

  void note(const AnswerUpdate& update) {
    if (recorder_ == nullptr || !update.ending) return;
    simulate::Asked& asked = asked_.at(update.choice / per_prompt_);
    asked.request.sampling.choice = update.choice % per_prompt_;
    recorder_->record(asked, update.ending->generation);
  }

 private:
  simulate::TraceRecorder* recorder_;
  int32_t per_prompt_;
  std::map<int32_t, simulate::Asked> asked_;
};

EngineQueue::EngineQueue(const ServeCommand& command, TextSession& text_session,
                         const ServedModel& model, std::shared_ptr<Metrics> metrics,
                         simulate::TraceRecorder* recorder)
    : command_(command),
      text_session_(text_session),
      session_(text_session.session()),
      model_(model),
      metrics_(std::move(metrics)),
      recorder_(recorder) {}

void EngineQueue::generate(Exchange& exchange, Reader read) const {
  Connection& connection = exchange.connection;
  RequestRecord& record = exchange.record;
  ApiCall call;
  Handover handover = Handover::kNone;
  exchange.read_body([&](const OrderedJson& given) {
    const std::optional<FilledPlan> plan = fill_plan(given, model_.text, text_session_.plans());
    const OrderedJson& body = plan ? plan->body : given;
    call = read(body, model_);
    if (plan) plan->mark_head(call.sequences.front());
    handover = handover_in({body, ""});
    return footprint::of_call(call, body, model_, session_.parallel());
  });
  for (TextRequest& sequence : call.sequences) sequence.generation.handover = handover;
  if (handover != Handover::kNone && command_.engine.cache.remote.empty())
    call.sequences.front().warnings.push_back({"no_shared_tier"});
  record.warnings = codes_of(call.sequences.front().warnings);
  if (!record.warnings.empty()) connection.add_header("x-reprise-warnings", record.warnings);
  Progress& progress = record.progress.emplace();
  for (const TextRequest& sequence : call.sequences)
    progress.prompt_tokens += std::ssize(sequence.generation.prompt);

  Reply& reply = *call.reply;
  const auto mailbox = std::make_shared<Mailbox>(exchange.claim.hand_over(), reply.streams());
  const auto open = [&] {
    connection.begin_events();
    reply.open();
  };
  size_t wording_bytes = 0;
  try {
    for (const TextRequest& sequence : call.sequences) {
      const GenerationRequest& request = sequence.generation;
      if (std::ssize(request.prompt) + std::min(request.max_tokens, 1) > model_.context) {
        if (reply.refuses_in_stream()) open();
        throw too_long(std::ssize(request.prompt), model_.context);
      }
    }
    Recording recording(recorder_, call);
    {
      Ticket ticket(*this, progress, *mailbox);
      const int64_t answers = std::ssize(call.sequences) * call.per_prompt;
      ticket.submit(answers, maker_of(call, mailbox));
      if (reply.streams()) open();
      wording_bytes = await_answers(exchange, *mailbox, reply, recording);
    }
    // A preemption may have lowered the hit.
    progress.cached_tokens = reply.usage().cached;
    if (reply.streams()) reply.close();
  } catch (const std::exception&) {
    if (!connection.is_streaming()) throw;
    reply.abort(exchange.note_failure());
  }
  const auto word = [&] {
    OrderedJson body = reply.body();
    // The router passes this on to the replica that answers.
    if (handover == Handover::kGives)
      body["kv_transfer_params"] = {{"do_remote_prefill", true}, {"do_remote_decode", false}};
    return body;
  };
  if (!reply.streams()) return exchange.send_large(word, wording_bytes);
  connection.send_events(reply.take_events());
  connection.end_events();
}

Session::RequestMaker EngineQueue::maker_of(ApiCall& call,
                                            const std::shared_ptr<Mailbox>& mailbox) const {
  const auto answer_to = [&text = model_.text, metrics = metrics_, mailbox, arrival = Clock::now()](
                             TextRequest request, int32_t index) {
    GenerationRequest generation =
        with_answer_feed(nth_answer(std::move(request), index), text,
                         {[mailbox](AnswerUpdate update) { mailbox->post(std::move(update)); }});
    generation.on_progress =
        [metrics, mailbox, arrival, index, last = arrival,
         then = std::move(generation.on_progress)](const Generation& so_far) mutable {
          const size_t tokens = so_far.tokens.size();
          const double since_last = milliseconds_since(std::exchange(last, Clock::now())) / 1000;
          if (tokens == 0) metrics->queue_seconds.add(since_last);
          if (tokens == 1) metrics->first_token_seconds.add(milliseconds_since(arrival) / 1000);
          if (tokens > 1) metrics->token_gap_seconds.add(since_last);
          mailbox->note(so_far, index == 0);
          then(so_far);
        };
    return generation;
  };
  // Each prompt's first answer is made here, where a refusal costs only this request.
  std::vector<TextRequest> prompts = std::move(call.sequences);
  std::vector<GenerationRequest> firsts;
  for (TextRequest& prompt : prompts) {
    firsts.push_back(call.per_prompt > 1 ? answer_to(prompt, 0) : answer_to(std::move(prompt), 0));
    session_.check(firsts.back());
  }
  return [answer_to, prompts = std::move(prompts), firsts = std::move(firsts),
          per_prompt = call.per_prompt](int64_t place) mutable -> Session::Request {
    const auto index = static_cast<int32_t>(place % per_prompt);
    if (index == 0) return std::move(firsts[place / per_prompt]);
    return answer_to(prompts[place / per_prompt], index);
  };
}

size_t EngineQueue::await_answers(Exchange& exchange, Mailbox& mailbox, Reply& reply,
                                  Recording& recording) const {
  constexpr size_t kEventsPerWrite = 16 << 10;
  const std::chrono::milliseconds patience(command_.keep_alive_ms);
  Clock::time_point due = Clock::now() + patience;
  std::string events;
  const auto send_past = [&](size_t least_bytes) {
    events += reply.take_events();
    if (events.size() <= least_bytes) return;
    exchange.connection.send_events(std::exchange(events, {}));
    due = Clock::now() + patience;
  };
  size_t wording_bytes = 0;
  for (send_past(0); !reply.is_complete(); send_past(0)) {
    exchange.connection.await(mailbox.wakeup(), reply.streams() ? due : Clock::time_point::max());
    News news = mailbox.take();
    Claim wording = news.claim.another();
    for (AnswerUpdate& update : news.updates) {
      if (update.has_failed()) {
        send_past(0);
        throw StatusError(500, with_flags(update.ending->generation.error));
      }
      recording.note(update);
      if (update.ending) {
        await_handover(update.ending->generation);
        metrics_->note_answer(update.ending->generation,
                              milliseconds_since(exchange.record.start) / 1000);
      }
      const size_t bytes = footprint::of_wording(update);
      if (reply.streams()) wording.resize(bytes, Use::kAnswer);
      wording_bytes += bytes;
      reply.absorb(std::move(update));
      send_past(kEventsPerWrite);
    }
    if (reply.streams() && events.empty() && !reply.is_complete() && Clock::now() >= due)
      reply.keep_alive();
    // Scores that can never be worded are not worth computing.
    if (!reply.streams() && wording_bytes > 0) wording.check_fits(wording_bytes, Use::kAnswer);
  }
  return wording_bytes;
}

void EngineQueue::score(Exchange& exchange) const {
  BoundPlan bound;
  ScoringTimes times;
  exchange.read_body([&](const OrderedJson& body) {
    const Clock::time_point start = Clock::now();
    bound = text_session_.read_scoring(body);
    times.compile_ms = milliseconds_since(start);
    return footprint_of(bound);
  });
  const Clock::time_point start = Clock::now();
  const auto mailbox = std::make_shared<Mailbox>(exchange.claim.hand_over(), /*streams=*/false);
  const PlanOutcome outcome = await_outcome(exchange, bound, mailbox);
  times.replay_ms = milliseconds_since(start);
  exchange.send(text_session_.scoring_answer(bound, outcome, times));
}

void EngineQueue::retrieve(Exchange& exchange,
                           ScoringCall (*read)(const OrderedJson&, const RetrievalModel&)) const {
  ScoringCall call;
  exchange.read_body([&](const OrderedJson& body) {
    call = read(body, text_session_.for_retrieval(model_.name));
    // The answer may repeat the body's texts.
    return footprint_of(call.bound) + 3 * as_text(body).size();
  });
  const auto mailbox = std::make_shared<Mailbox>(exchange.claim.hand_over(), /*streams=*/false);
  exchange.send(call.word(await_outcome(exchange, call.bound, mailbox)));
}

size_t EngineQueue::footprint_of(const BoundPlan& bound) const {
  return footprint::of_plan(bound.plan, session_.model().program.geometry().hidden) +
         footprint::of_images(bound.images) + footprint::of_captions(bound.captions);
}

PlanOutcome EngineQueue::await_outcome(Exchange& exchange, const BoundPlan& bound,
                                       const std::shared_ptr<Mailbox>& mailbox) const {
  Progress& progress = exchange.record.progress.emplace();
  for (const LoweredOp& op : bound.plan.ops) progress.prompt_tokens += std::ssize(op.piece.tokens);
  if (const int64_t longest = longest_sequence(bound); longest > model_.context)
    throw too_long(longest, model_.context);

  std::optional<PlanOutcome> outcome;
  {
    Ticket ticket(*this, progress, *mailbox);
    ScoringRequest request{.plan = bound, .on_finish = [mailbox](PlanOutcome result) {
                             mailbox->post(std::move(result));
                           }};
    ticket.submit(1, [only = std::move(request)](int64_t) mutable { return std::move(only); });
    for (; !outcome; outcome = mailbox->take().outcome)
      exchange.connection.await(mailbox->wakeup(), Clock::time_point::max());
  }
  if (outcome->error && session_.failure()) throw StatusError(500, with_flags(*outcome->error));
  if (outcome->error) throw Error(*outcome->error, outcome->error_code);
  progress.prompt_tokens = outcome->cached_tokens + outcome->computed_tokens;
  progress.cached_tokens = outcome->cached_tokens;
  return std::move(*outcome);
}

}  // namespace reprise::serve
