#include "models/library/session.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <new>
#include <utility>

#include <nlohmann/json.hpp>

#include "models/library/compiler.h"
#include "models/library/errors.h"
#include "models/library/log.h"
#include "models/requests/json_output.h"
#include "models/text/template/spelled_numbers.h"

namespace reprise {
namespace {

std::mutex share_mutex;
int32_t open_sessions = 0;

template <typename T>
T* copy_with_zero(std::span<const T> items) {
  auto* copy = static_cast<T*>(std::calloc(items.size() + 1, sizeof(T)));
  if (copy == nullptr) throw std::bad_alloc();
  std::ranges::copy(items, copy);
  return copy;
}

OrderedJson special_tokens_of(const ModelText& model) {
  OrderedJson tokens = OrderedJson::object();
  for (const auto& [name, token] : model.chat_template().special_tokens()) tokens[name] = token;
  return tokens;
}

OrderedJson info_of(TextSession& model) {
  const Session& session = model.session();
  const SessionStatistics& counts = session.statistics();
  const Geometry& geometry = session.model().program.geometry();
  return {{"device", session.model().device->description()},
          {"weights", session.model().kind_of_weights()},
          {"context", session.context()},
          {"parallel", session.parallel()},
          {"vocabulary", geometry.vocabulary},
          {"hidden", geometry.hidden},
          {"special_tokens", special_tokens_of(model.text())},
          {"statistics",
           {{"pending_requests", session.pending()},
            {"prompt_tokens", counts.prompt_tokens.load()},
            {"cached_tokens", counts.cached_tokens.load()},
            {"generated_tokens", counts.generated_tokens.load()},
            {"drafted_tokens", counts.drafted_tokens.load()},
            {"accepted_tokens", counts.accepted_tokens.load()},
            {"expert_hits", counts.expert_hits.load()},
            {"expert_misses", counts.expert_misses.load()},
            {"expert_fetched_bytes", counts.expert_fetched_bytes.load()},
            {"cache_device_bytes", counts.cache_device_bytes.load()},
            {"cache_ram_bytes", counts.cache_ram_bytes.load()}}}};
}

void give(const reprise_session::Names& from, const char* const** names, size_t* count) {
  required(count, "count");
  *required(names, "names") = from.pointers.data();
  *count = from.pointers.size();
}

}  // namespace

ProcessShare::ProcessShare(const EngineOptions& options) {
  const std::scoped_lock lock(share_mutex);
  if (open_sessions > 0 && (!options.trace.empty() || is_tracing()))
    fail("‹trace› records the whole process, so its session must be the only one that is open");
  if (!options.trace.empty()) trace_.emplace(options.trace, options.trace_kernels);
  ++open_sessions;
}

ProcessShare::~ProcessShare() {
  const std::scoped_lock lock(share_mutex);
  trace_.reset();
  --open_sessions;
}

OpenSession::OpenSession(const reprise_options& options)
    : share(options.engine),
      model(options.engine, options.scoring, compiler_for(options.engine.model),
            ModelText::Refusal::kOnUse) {
  model.session().start();
}

OrderedJson parse_body(const char* body) {
  OrderedJson parsed = parse_ordered_json(required(body, "body"), "the body");
  keep_spelling_in_calls(parsed, body);
  return parsed;
}

char* copy_for_caller(std::string_view text) { return copy_with_zero<char>(text); }
int32_t* copy_for_caller(std::span<const int32_t> tokens) { return copy_with_zero(tokens); }

}  // namespace reprise

using namespace reprise;

void reprise_session::Names::assign(std::vector<std::string> names) {
  strings = std::move(names);
  pointers.clear();
  for (const std::string& name : strings) pointers.push_back(name.c_str());
}

const char* reprise_version() { return REPRISE_VERSION; }

void reprise_free(void* memory) { std::free(memory); }

reprise_status reprise_session_open(const char* model, const reprise_options* options,
                                    reprise_session** session) {
  return guarded([&] {
    required(session, "session");
    reprise_options chosen = options != nullptr ? *options : reprise_options();
    chosen.engine.model = required(model, "model");
    chosen.check_needs();
    use_library_log();
    auto handle = std::make_unique<reprise_session>();
    handle->open = std::make_shared<OpenSession>(chosen);
    std::vector<std::string> names;
    for (const auto& plan : handle->open->model.plans()) {
      // A plan from a file hides the program's plan of the same name.
      if (handle->holes.contains(plan.name)) continue;
      handle->holes[plan.name].assign(plan.holes());
      names.push_back(plan.name);
    }
    handle->plans.assign(std::move(names));
    *session = handle.release();
  });
}

void reprise_session_close(reprise_session* session) { delete session; }

reprise_status reprise_session_info(const reprise_session* session, char** json) {
  return guarded([&] {
    required(json, "json");
    *json = copy_for_caller(as_text(info_of(required(session, "session")->open->model)));
  });
}

reprise_status reprise_session_plans(const reprise_session* session, const char* const** names,
                                     size_t* count) {
  return guarded([&] { give(required(session, "session")->plans, names, count); });
}

reprise_status reprise_session_holes(const reprise_session* session, const char* plan,
                                     const char* const** names, size_t* count) {
  return guarded([&] {
    const TextSession& model = required(session, "session")->open->model;
    give(session->holes.at(plan_named(model.plans(), required(plan, "plan")).name), names, count);
  });
}
