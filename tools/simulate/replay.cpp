#include "tools/simulate/replay.h"

#include <atomic>
#include <future>

namespace reprise::simulate {
namespace {

Tier tier_of(const Served& served) {
  if (served.hit == 0) return Tier::kNone;
  if (served.fetch.from_disk > 0) return Tier::kDisk;
  return served.fetch.from_ram > 0 ? Tier::kRam : Tier::kDevice;
}

void run(Replay& replay, const Traffic& traffic, const CostModel& costs) {
  const std::unique_ptr<Policy> policy = replay.policy->make(traffic, replay.setting);
  replay.outcomes.reserve(replay.requests);
  for (const RequestIndex index : std::span(traffic.order).first(replay.requests)) {
    const Served served = policy->serve(index);
    const Cost cost =
        costs.request(traffic.requests[index].prompt_tokens, served.hit, served.fetch);
    replay.cost += cost;
    replay.outcomes.push_back(
        {served.hit, static_cast<float>(cost.total()), tier_of(served), served.gap});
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
