#include <csignal>

#include "compiler/hooks.h"
#include "kernels/support/format.h"
#include "runtime/support/log.h"
#include "tools/output.h"
#include "tools/plan_dump.h"
#include "tools/serve/grace.h"
#include "tools/serve/kv_events.h"

namespace reprise {
namespace {

/// Returns the exit status. What goes wrong before the server is ready is thrown.
int serve_model(const ServeCommand& command, const serve::ServerLog& log) {
  // A port that is taken, or a trace that cannot be written, shows before the weights are fetched.
  serve::Listener listener(command.host, command.port);
  std::optional<simulate::TraceRecorder> recorder;
  if (!command.record.empty()) recorder.emplace(command.record, command.record_key);
  std::optional<serve::KvEvents> events;
  if (!command.kv_events.empty()) events.emplace(command.kv_events);
  TextSession model(command.engine, ScoringFiles{command.plans, command.head}, kCompiler);
  model.text().set_defaults(command.defaults);
  if (PrefixCache* cache = model.session().cache(); cache != nullptr && events) {
    cache->watch_pages([&events](const PageEvent& event) { events->note(event); });
    log_info(text("whoever can reach {} is told the tokens of cached prompts", events->address()));
  }
  // A dump that fails is logged, and the server goes on.
  dump_plans(model.session(), command.dump_plans);
  serve::Server server(command, listener, model, recorder ? &*recorder : nullptr, &log);
  if (!listener.is_loopback() && command.api_key.empty())
    log_warning(text("anyone who can reach {} may use it; see --api-key", listener.url()));
  const serve::Grace grace(server, model.session(), log,
                           std::chrono::seconds(command.grace_seconds));
  print(listener.url() + '\n');
  try {
    server.run();
    return 0;
  } catch (const Error& error) {
    log.add_error(error.what());
    return 1;
  }
}

}  // namespace

int execute(const ServeCommand& command) {
  serve::MemoryBudget::prepare_allocator();
  // A log that nobody reads any more must not end the server.
  std::signal(SIGPIPE, SIG_IGN);
  const serve::ServerLog log(command.log_format == "json");
  const int status = serve_model(command, log);
  log_info("stopped");
  return status;
}

}  // namespace reprise
