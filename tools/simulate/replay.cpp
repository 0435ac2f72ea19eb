#include "tools/simulate/replay.h"

#include <array>
#include <atomic>
#include <future>

namespace reprise::simulate {
namespace {

Tier tier_of(const Served& served) {
  if (served.hit == 0) return Tier::kNone;
  if (served.fetch.from_remote > 0) return Tier::kRemote;
  if (served.fetch.from_disk > 0) return Tier::kDisk;
  return served.fetch.from_ram > 0 ? Tier::kRam : Tier::kDevice;
}

/// The first tokens that most of a request's neighbours in time have too.
int32_t commonly_shared(const Traffic& traffic, size_t place) {
  constexpr size_t kNeighbours = 5;
  std::array<int32_t, kNeighbours> shared{};
  for (size_t i = 0; i < std::min(place, kNeighbours); ++i)
    shared[i] = traffic.shared_tokens(traffic.order[place], traffic.order[place - 1 - i]);
  std::ranges::sort(shared);
  return shared[kNeighbours / 2];
}

double decode_ms_of(const Traffic& traffic, size_t place, const CostModel& costs, int32_t clients) {
  const Arrival& request = traffic.requests[traffic.order[place]];
  const int32_t steps = request.read_tokens() - request.prompt_tokens;
  if (steps == 0) return 0;
  const int32_t shared = std::min(commonly_shared(traffic, place), request.prompt_tokens);
  return steps * costs.decode_ms(clients, shared, request.prompt_tokens - shared + steps / 2);
}

void run(Replay& replay, const Traffic& traffic, const CostModel& costs) {
  const std::unique_ptr<Policy> policy = replay.policy->make(traffic, replay.setting);
  replay.busy_ms.resize(replay.setting.replicas);
  replay.outcomes.reserve(replay.requests);
  for (const RequestIndex index : std::span(traffic.order).first(replay.requests)) {
    const Served served = policy->serve(index);
    const Cost cost =
        costs.request(traffic.requests[index].prompt_tokens, served.hit, served.fetch);
    replay.cost += cost;
    const double decode_ms =
        decode_ms_of(traffic, replay.outcomes.size(), costs, replay.setting.clients);
    replay.decode_ms += decode_ms;
    const int32_t replica = served.replica.value_or(replay.outcomes.size() % replay.busy_ms.size());
    replay.busy_ms[replica] += cost.total() + decode_ms;
    replay.outcomes.push_back(
        {served.hit, static_cast<float>(cost.total()), tier_of(served), served.gap, replica});
  }
}

}  // namespace

void run_all(std::span<Replay> replays, const Traffic& traffic, const CostModel& costs,
             int32_t threads) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < replays.size(); i = next++) run(replays[i], traffic, costs);
  };
  std::vector<std::future<void>> helpers;
  while (std::ssize(helpers) + 1 < std::min<int64_t>(threads, std::ssize(replays)))
    helpers.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace reprise::simulate
