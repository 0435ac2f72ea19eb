#include "tools/serve/server.h"

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "runtime/support/log.h"
#include "runtime/support/work_meter.h"
#include "tools/serve/http/api_key.h"
#include "tools/serve/page/page.h"

namespace reprise::serve {
namespace {

constexpr int kClientLeft = 499;
constexpr ConnectionLimits kSurplusLimits{0, std::chrono::seconds(2)};

std::string name_of(const ServeCommand& command) {
  if (!command.name.empty()) return command.name;
  // A path would tell clients about the machine.
  std::error_code error;
  const std::filesystem::path path = std::filesystem::canonical(command.engine.model, error);
  return error ? command.engine.model : path.filename().string();
}

template <EngineQueue::Reader kRead>
OrderedJson render(const OrderedJson& body, const ServedModel& model) {
  return rendering_of(kRead(body, model).sequences.front());
}

/// As in vLLM it is a list, with an entry for each prompt.
OrderedJson render_completion(const OrderedJson& body, const ServedModel& model) {
  OrderedJson all = OrderedJson::array();
  for (const ApiCall call = read_completion(body, model);
       const TextRequest& sequence : call.sequences)
    all.push_back(rendering_of(sequence));
  return all;
}

}  // namespace

struct Server::Route {
  std::string_view method;
  std::string_view path;
  void (*answer)(Server&, Exchange&);
};

Server::Server(const ServeCommand& command, Listener& listener, TextSession& model,
               simulate::TraceRecorder* recorder, const ServerLog* log)
    : command_(command),
      listener_(listener),
      log_(log),
      limits_{static_cast<uint64_t>(command.max_body_mib) << 20,
              std::chrono::seconds(command.idle_seconds)},
      site_guard_({.origins = command.allowed_origins,
                   .hosts = command.allowed_hosts,
                   .own_host = command.host,
                   .is_loopback = listener.is_loopback(),
                   .has_key = !command.api_key.empty()}),
      budget_(
          std::make_shared<MemoryBudget>(static_cast<size_t>(command.request_memory_mib) << 20)),
      text_session_(model),
      session_(model.session()),
      model_{model.text(), name_of(command), session_.context()},
      queue_(command, model, model_, metrics_, recorder),
      cache_view_(model) {
  model.add_name(model_.name);
  session_.start([shutdown = shutdown_] { shutdown->closing.raise(); });
  listener_.listen();
}

void Server::run() {
  log_info(text("serving {} at {} with a context of {} tokens, {} at once{}",
                printable(model_.name), listener_.url(), grouped(model_.context),
                session_.parallel(),
                model_.text.call_format() == CallFormat::kNone
                    ? "; its template has no known form of tool call"
                    : ""));
  listener_.run(command_.max_connections, closing(), [this](Descriptor socket, bool is_surplus) {
    serve(std::move(socket), is_surplus);
  });
  if (const std::optional<Error> failure = session_.failure()) throw Error(*failure);
}

bool Server::is_stalled() const {
  return session_.time_in_step() > std::chrono::seconds(command_.stall_seconds);
}

std::span<const Server::Route> Server::routes() {
  static constexpr Route kRoutes[] = {
      {"POST", "/v1/chat/completions",
       [](Server& server, Exchange& it) { server.queue_.generate(it, read_chat); }},
      {"POST", "/v1/completions",
       [](Server& server, Exchange& it) { server.queue_.generate(it, read_completion); }},
      {"POST", "/v1/responses",
       [](Server& server, Exchange& it) { server.queue_.generate(it, read_response); }},
      {"POST", "/v1/messages",
       [](Server& server, Exchange& it) { server.queue_.generate(it, read_message); }},
      {"POST", "/v1/chat/completions/render",
       [](Server& server, Exchange& it) { server.transform(it, render<read_chat>); }},
      {"POST", "/v1/completions/render",
       [](Server& server, Exchange& it) { server.transform(it, render_completion); }},
      {"POST", "/v1/responses/render",
       [](Server& server, Exchange& it) { server.transform(it, render<read_response>); }},
      {"POST", "/v1/messages/render",
       [](Server& server, Exchange& it) { server.transform(it, render<read_message>); }},
      {"POST", "/v1/candidates", [](Server& server, Exchange& it) { server.queue_.score(it); }},
      {"POST", "/v1/embeddings",
       [](Server& server, Exchange& it) { server.queue_.retrieve(it, read_embeddings); }},
      {"POST", "/v1/rerank",
       [](Server& server, Exchange& it) { server.queue_.retrieve(it, read_reranking); }},
      {"POST", "/v1/messages/count_tokens",
       [](Server& server, Exchange& it) { server.transform(it, count_message_tokens); }},
      {"POST", "/tokenize", [](Server& server, Exchange& it) { server.transform(it, tokenize); }},
      {"POST", "/detokenize",
       [](Server& server, Exchange& it) { server.transform(it, detokenize); }},
      {"GET", "/tokenizer_info",
       [](Server& server, Exchange& it) { it.send(tokenizer_info(server.model_)); }},
      {"GET", "/v1/models", [](Server& server, Exchange& it) { server.list_models(it); }},
      {"GET", "/v1/models/",
       [](Server& server, Exchange& it) { it.send(model_entry(server.model_, it.rest)); }},
      {"POST", "/v1/load_lora_adapter",
       [](Server& server, Exchange& it) { server.load_adapter(it); }},
      {"POST", "/v1/unload_lora_adapter",
       [](Server& server, Exchange& it) { server.unload_adapter(it); }},
      {"GET", "/", [](Server&, Exchange& it) { send_page(it.connection); }},
      {"POST", "/cache", [](Server& server, Exchange& it) { server.cache_view_.answer(it); }},
      {"GET", "/health", [](Server& server, Exchange& it) { server.report_health(it); }},
      {"GET", "/metrics", [](Server& server, Exchange& it) { server.report_metrics(it); }},
  };
  return kRoutes;
}

void Server::serve(Descriptor socket, bool is_surplus) {
  try {
    Connection connection(std::move(socket), is_surplus ? kSurplusLimits : limits_, *shutdown_);
    try {
      while (const std::optional<RequestHead> head = connection.read_head()) {
        if (is_surplus) connection.close_after_answer();
        answer(
            connection, [&](Exchange& exchange) { dispatch(exchange, *head, is_surplus); },
            /*is_routine=*/head->method != "POST" || head->path == "/cache");
      }
    } catch (const StatusError& error) {
      answer(connection, [&](Exchange&) { throw StatusError(error); }, /*is_routine=*/false);
    }
  } catch (const Disconnected&) {
    log_debug("a client has left");
  } catch (const std::exception&) {
    log_warning("a connection was dropped, for lack of memory or descriptors");
  }
}

void Server::answer(Connection& connection, const std::function<void(Exchange&)>& handle,
                    bool is_routine) {
  Exchange exchange(connection, budget_, lanes_);
  RequestRecord& record = exchange.record;
  const auto conclude = [&] {
    metrics_->count_request(record.route, record.status);
    if (log_ != nullptr) log_->add(record, is_routine && record.error == nullptr);
  };
  try {
    try {
      handle(exchange);
    } catch (const std::exception&) {
      exchange.claim.resize(0, Use::kNewWork);
      exchange.send(error_body(exchange.note_failure()));
    }
  } catch (const Disconnected& reason) {
    // A refusal says more than that its client did not stay to read it.
    if (record.error == nullptr) {
      record.status = kClientLeft;
      record.error = reason.cause;
    }
    conclude();
    throw;
  }
  conclude();
}

void Server::dispatch(Exchange& exchange, const RequestHead& head, bool is_surplus) {
  const auto route = std::ranges::find_if(routes(), [&](const Route& each) {
    const bool has_rest = each.path.ends_with('/') && each.path != "/";
    return has_rest ? head.path.starts_with(each.path) : head.path == each.path;
  });
  if (route != routes().end()) exchange.record.route = route->path;
  // A browser sends no key with a preflight.
  if (const bool is_preflight = site_guard_.admit(head, exchange.connection); is_preflight)
    return exchange.connection.respond(exchange.record.status = 204, "", "");
  // A router must not take a busy replica for a dead one.
  if (head.path != "/health") {
    if (is_surplus) {
      throw StatusError(
          429,
          text("there are too many connections; --max-connections is {}", command_.max_connections),
          "rate_limit_exceeded", "too_many_connections");
    }
    // The page holds nothing of this server's, and is where a key is entered.
    if (head.path != "/") check_key(head, command_.api_key);
  }
  if (route == routes().end())
    throw StatusError(404, text("there is no route {}", printable(head.path)));
  if (route->method != (head.method == "HEAD" ? "GET" : head.method))
    throw StatusError(
        405, text("{} takes {}, not {}", route->path, route->method, printable(head.method)));
  exchange.rest = head.path.substr(route->path.size());
  route->answer(*this, exchange);
}

void Server::transform(Exchange& exchange,
                       OrderedJson (*answer_of)(const OrderedJson&, const ServedModel&)) const {
  exchange.transform_body([&](const OrderedJson& body) { return answer_of(body, model_); });
}

void Server::list_models(Exchange& exchange) const {
  const AdapterPool* adapters = text_session_.adapters();
  exchange.send(
      model_list(model_, adapters != nullptr ? adapters->names() : std::vector<std::string>()));
}

std::string Server::adapter_to_change(const JsonFields& body) const {
  if (command_.engine.lora_dir.empty())
    throw StatusError(403, "adapters cannot be changed while serving; see --lora-dir",
                      "adapters_fixed");
  return body.string("lora_name");
}

void Server::load_adapter(Exchange& exchange) const {
  exchange.transform_body([&](const OrderedJson& body) -> OrderedJson {
    const JsonFields fields(body, "");
    const std::string name = adapter_to_change(fields);
    // Reading it takes a while, in which other requests should not wait.
    WorkMeter::step_aside();
    text_session_.load_adapter(name, fields.string("lora_path"), fields.flag("load_inplace"));
    return {{"id", name}, {"object", "model"}, {"loaded", true}};
  });
}

void Server::unload_adapter(Exchange& exchange) const {
  exchange.transform_body([&](const OrderedJson& body) -> OrderedJson {
    const std::string name = adapter_to_change({body, ""});
    if (!text_session_.adapters()->unload(name))
      throw StatusError(404, text("no adapter named '{}' is loaded", printable(name)),
                        "model_not_found");
    return {{"id", name}, {"object", "model"}, {"loaded", false}};
  });
}

void Server::report_health(Exchange& exchange) const {
  if (session_.failure()) throw StatusError(503, "the engine has failed", "engine_failed");
  if (is_stalled()) {
    throw StatusError(
        503, text("the engine makes no progress; --stall-seconds is {}", command_.stall_seconds),
        "engine_stalled");
  }
  exchange.send({{"status", "ok"}});
}

void Server::report_metrics(Exchange& exchange) const {
  const AdapterPool* adapters = text_session_.adapters();
  const Gauges gauges{
      .model_name = model_.name,
      .adapters = adapters != nullptr ? std::optional(adapters->names()) : std::nullopt,
      .has_cache = command_.engine.cache.is_on,
      .connections = listener_.connections(),
      .memory_bytes = static_cast<int64_t>(budget_->held()),
      .most_memory_bytes = static_cast<int64_t>(budget_->most_held()),
      .memory_limit_bytes = static_cast<int64_t>(budget_->limit()),
      .dropped_log_lines = log_ != nullptr ? log_->dropped_lines() : 0};
  exchange.connection.respond(200, "text/plain; version=0.0.4; charset=utf-8",
                              metrics_->report(session_.statistics(), gauges));
}

}  // namespace reprise::serve
