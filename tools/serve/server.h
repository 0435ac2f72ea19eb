#pragma once

#include <semaphore>

#include "tools/commands.h"
#include "tools/score/linear_head.h"
#include "tools/serve/api/api.h"
#include "tools/serve/http/connection.h"
#include "tools/serve/http/listener.h"
#include "tools/serve/worker.h"
#include "tools/simulate/trace.h"

namespace reprise::serve {

/// Routes requests. Each connection has a thread, which reads and words them; a Worker computes.
class Server {
 public:
  /// Listens once the device is ready. All arguments must outlive it.
  Server(const ServeCommand& command, Listener& listener, const LoadedModel& model,
         const ModelText& text, std::vector<Plan> plans,
         simulate::TraceRecorder* recorder = nullptr);

  /// Serves until `closing` is raised, and then until every request has been answered. Throws if
  /// the device has failed.
  void run();
  const Wakeup& closing() const { return closing_; }

 private:
  struct Exchange;
  struct Route;
  class Ticket;
  /// By choice; empty if there is no recorder.
  using Recording = std::map<int32_t, simulate::Asked>;

  static std::span<const Route> routes();
  void serve(Descriptor socket, bool is_surplus);
  void answer(Connection& connection, const RequestHead& head, bool is_surplus);
  void dispatch(Exchange& exchange, const RequestHead& head, bool is_surplus);

  /// Gives the request's body to `read`, and a large one on only a few threads at a time.
  template <typename Read>
  auto with_body(Exchange& exchange, const Read& read);
  void generate(Exchange& exchange, ApiCall (*read)(const OrderedJson&, const ServedModel&));
  void await_answers(Connection& connection, Job& job, Reply& reply,
                     const Recording& recording) const;
  void score(Exchange& exchange);

  const ServeCommand& command_;
  Listener& listener_;
  ConnectionLimits limits_;
  Wakeup closing_;
  Metrics metrics_;
  int32_t parallel_;
  Worker worker_;
  ServedModel model_;
  std::vector<Plan> plans_;
  std::optional<LinearHead> head_;
  simulate::TraceRecorder* recorder_;
  /// Parsed JSON takes many times the size of its text.
  std::counting_semaphore<> readers_{4};
};

}  // namespace reprise::serve
