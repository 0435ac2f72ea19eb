#pragma once

#include "tools/serve/cache_view.h"
#include "tools/serve/engine_queue.h"
#include "tools/serve/http/listener.h"
#include "tools/serve/http/site_guard.h"
#include "tools/serve/server_log.h"

namespace reprise::serve {

/// Guards and routes requests. Each connection has a thread, which reads and words them; the
/// session computes.
class Server {
 public:
  /// Starts the model's session, and listens. All arguments must outlive it.
  Server(const ServeCommand& command, Listener& listener, TextSession& model,
         simulate::TraceRecorder* recorder = nullptr, const ServerLog* log = nullptr);

  /// Serves until `closing` is raised, and then until every request has ended. Throws if the device
  /// has failed.
  void run();
  const Wakeup& closing() const { return shutdown_->closing; }
  /// Ends the requests that are left with an error.
  void end_grace() const { shutdown_->expired.raise(); }
  /// The requests that run or wait.
  int64_t requests() const { return metrics_->requests; }
  /// Whether the engine's step has taken longer than it may.
  bool is_stalled() const;

 private:
  struct Route;

  static std::span<const Route> routes();
  void serve(Descriptor socket, bool is_surplus);
  /// Answers with what `handle` sends or throws, and counts and logs that.
  void answer(Connection& connection, const std::function<void(Exchange&)>& handle,
              bool is_routine);
  void dispatch(Exchange& exchange, const RequestHead& head, bool is_surplus);
  void transform(Exchange& exchange,
                 OrderedJson (*answer_of)(const OrderedJson&, const ServedModel&)) const;
  void list_models(Exchange& exchange) const;
  void load_adapter(Exchange& exchange) const;
  void unload_adapter(Exchange& exchange) const;
  /// The body's `lora_name`. Refuses unless adapters may be changed while serving.
  std::string adapter_to_change(const JsonFields& body) const;
  void report_health(Exchange& exchange) const;
  void report_metrics(Exchange& exchange) const;

  const ServeCommand& command_;
  Listener& listener_;
  const ServerLog* log_;
  ConnectionLimits limits_;
  SiteGuard site_guard_;
  // The session's thread shares these three, and may outlive the server.
  std::shared_ptr<Shutdown> shutdown_ = std::make_shared<Shutdown>();
  std::shared_ptr<Metrics> metrics_ = std::make_shared<Metrics>();
  std::shared_ptr<MemoryBudget> budget_;
  Lanes lanes_;
  const TextSession& text_session_;
  Session& session_;
  ServedModel model_;
  EngineQueue queue_;
  CacheView cache_view_;
};

}  // namespace reprise::serve
