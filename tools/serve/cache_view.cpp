#include "tools/serve/cache_view.h"

#include <future>

#include <nlohmann/json.hpp>

#include "models/requests/salt.h"
#include "tools/serve/footprint.h"

namespace reprise::serve {
namespace {

OrderedJson branch_json(const CacheMap::Branch& branch) {
  constexpr const char* kReasons[] = {"tail", "rung", "boundary", "fork", "end"};
  OrderedJson spans = OrderedJson::array();
  for (const auto& [end, tier] : branch.spans)
    spans.push_back({{"end", end}, {"tier", name_of(tier)}});
  OrderedJson checkpoints = OrderedJson::array();
  for (const CacheMap::Point& point : branch.checkpoints) {
    checkpoints.push_back({{"position", point.position},
                           {"reason", kReasons[static_cast<size_t>(point.reason)]},
                           {"tier", name_of(point.tier)},
                           {"mounts", point.mounts}});
  }
  return {{"parent", branch.parent},        {"start", branch.start},
          {"end", branch.spans.back().end}, {"lasting", branch.lasting},
          {"spans", std::move(spans)},      {"checkpoints", std::move(checkpoints)}};
}

}  // namespace

void CacheView::answer(Exchange& exchange) {
  // Each map holds up a step for a moment.
  constexpr int32_t kMostWaiting = 8;
  // A checkpoint as JSON and as text.
  constexpr size_t kPointBytes = 768;
  std::string scope;
  exchange.read_body([&](const OrderedJson& body) {
    const JsonFields fields(body, "");
    scope = cache_scope(read_salt(fields), model_.text().adapter_for(fields).get());
    return footprint::kRequest;
  });
  Session& session = model_.session();
  const auto made = std::make_shared<std::promise<CacheMap>>();
  const auto wakeup = std::make_shared<Wakeup>();
  std::future<CacheMap> future = made->get_future();
  if (++*waiting_ > kMostWaiting) {
    --*waiting_;
    throw StatusError(429, "too many views of the cache are waiting", "rate_limit_exceeded");
  }
  session.between_steps([&session, scope, made, wakeup, waiting = waiting_] {
    --*waiting;
    made->set_value(session.cache() != nullptr ? session.cache()->map(scope) : CacheMap());
    wakeup->raise();
  });
  while (future.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    if (session.failure()) throw StatusError(503, "the engine has failed", "engine_failed");
    exchange.connection.await(*wakeup, Connection::Clock::now() + std::chrono::seconds(1));
  }

  const CacheMap map = future.get();
  size_t points = 0;
  for (const CacheMap::Branch& branch : map.branches)
    points += 2 + branch.spans.size() + branch.checkpoints.size();
  const auto word = [&] {
    OrderedJson branches = OrderedJson::array();
    for (const CacheMap::Branch& branch : map.branches) branches.push_back(branch_json(branch));
    return OrderedJson{{"enabled", session.cache() != nullptr},
                       {"partial", map.is_partial},
                       {"branches", std::move(branches)}};
  };
  exchange.send_large(word, points * kPointBytes);
}

}  // namespace reprise::serve
