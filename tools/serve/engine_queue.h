#pragma once

#include <memory>

#include "models/session/text_session.h"
#include "tools/commands.h"
#include "tools/serve/api/api.h"
#include "tools/serve/exchange.h"
#include "tools/serve/mailbox.h"
#include "tools/serve/metrics.h"
#include "tools/simulate/trace.h"

namespace reprise::serve {

/// Takes the requests that need the engine from their bodies to their answers. Any thread may use
/// it.
class EngineQueue {
 public:
  using Reader = ApiCall (*)(const OrderedJson&, const ServedModel&);

  /// All arguments must outlive it. `recorder` may be null.
  EngineQueue(const ServeCommand& command, TextSession& text_session, const ServedModel& model,
              std::shared_ptr<Metrics> metrics, simulate::TraceRecorder* recorder);

  void generate(Exchange& exchange, Reader read) const;
  void score(Exchange& exchange) const;
  void retrieve(Exchange& exchange,
                ScoringCall (*read)(const OrderedJson&, const RetrievalModel&)) const;

 private:
  class Ticket;
  class Recording;

  /// Makes each of the call's answers when its turn comes, with callbacks that post to `mailbox`.
  Session::RequestMaker maker_of(ApiCall& call, const std::shared_ptr<Mailbox>& mailbox) const;
  size_t footprint_of(const BoundPlan& bound) const;
  /// Throws the outcome's error, if it has one. The mailbox holds the request's memory from here
  /// on.
  PlanOutcome await_outcome(Exchange& exchange, const BoundPlan& bound,
                            const std::shared_ptr<Mailbox>& mailbox) const;
  /// Streams the answers, or else returns how many bytes it will take to word their scores.
  size_t await_answers(Exchange& exchange, Mailbox& mailbox, Reply& reply,
                       Recording& recording) const;

  const ServeCommand& command_;
  const TextSession& text_session_;
  Session& session_;
  const ServedModel& model_;
  std::shared_ptr<Metrics> metrics_;
  simulate::TraceRecorder* recorder_;
};

}  // namespace reprise::serve
