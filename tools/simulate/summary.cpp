// What the requests of a replay add up to.

#include <nlohmann/json.hpp>

#include "tools/output.h"
#include "tools/simulate/report.h"

namespace reprise::simulate {
namespace {

/// Each is a value that occurred: the least that so many are at or below.
template <typename T>
OrderedJson percentiles_of(std::vector<T> values) {
  std::ranges::sort(values);
  const auto at = [&](size_t percent) {
    return values[divide_up<size_t>(values.size() * percent, 100) - 1];
  };
  return {{"p50", at(50)}, {"p90", at(90)}, {"p99", at(99)}, {"max", at(100)}};
}

const Arrival& arrival_at(const Traffic& traffic, size_t place) {
  return traffic.requests[traffic.order[place]];
}

/// 0 if the requests have no times, or all have the same.
double span_ms_of(const Traffic& traffic) {
  if (!traffic.is_timed) return 0;
  return *arrival_at(traffic, traffic.order.size() - 1).time_ms - *arrival_at(traffic, 0).time_ms;
}

// Each device takes its prompts in the order of their arrival.
std::vector<double> with_waiting(const Replay& replay, const Traffic& traffic) {
  std::vector<double> times;
  std::vector<double> ends(replay.busy_ms.size());
  for (const Outcome& outcome : replay.outcomes) {
    double& free_at = ends[outcome.replica];
    const double arrival =
        *arrival_at(traffic, times.size()).time_ms - *arrival_at(traffic, 0).time_ms;
    free_at = std::max(free_at, arrival) + outcome.milliseconds;
    times.push_back(to_microseconds(free_at - arrival));
  }
  return times;
}

OrderedJson hit_lengths_of(const Replay& replay, const Traffic& traffic) {
  const std::vector<int32_t> bins = hit_length_bins(traffic);
  std::vector<int64_t> counts(bins.size());
  for (const Outcome& outcome : replay.outcomes)
    ++counts[std::ranges::upper_bound(bins, outcome.hit) - bins.begin() - 1];
  return counts;
}

OrderedJson requests_by_tier(const Replay& replay) {
  OrderedJson counts;
  for (const Tier tier : {Tier::kNone, Tier::kDevice, Tier::kRam, Tier::kDisk})
    counts[name_of(tier)] = std::ranges::count(replay.outcomes, tier, &Outcome::tier);
  if (replay.setting.remote_beats_reading)
    counts[name_of(Tier::kRemote)] =
        std::ranges::count(replay.outcomes, Tier::kRemote, &Outcome::tier);
  return counts;
}

void compare_with_record(OrderedJson& summary, const Replay& replay, const Traffic& traffic) {
  int64_t recorded = 0;
  int64_t equal = 0;
  for (size_t i = 0; i < replay.requests; ++i) {
    const std::optional<int32_t>& hit = arrival_at(traffic, i).recorded_hit;
    recorded += hit.has_value();
    equal += hit == replay.outcomes[i].hit;
  }
  if (recorded > 0) summary["recorded"] = {{"requests", recorded}, {"same_hit", equal}};
}

}  // namespace

OrderedJson describe_traffic(const Traffic& traffic) {
  std::vector<int32_t> lengths;
  int64_t prompt_tokens = 0;
  int64_t output_tokens = 0;
  for (const Arrival& request : traffic.requests) {
    prompt_tokens += lengths.emplace_back(request.prompt_tokens);
    output_tokens += request.output_tokens;
  }
  const double seconds = span_ms_of(traffic) / 1000;
  return {{"requests", traffic.requests.size()},
          {"prompt_tokens", prompt_tokens},
          {"output_tokens", output_tokens},
          {"prompt_length", percentiles_of(std::move(lengths))},
          {"seconds", seconds > 0 ? OrderedJson(seconds) : OrderedJson()}};
}

std::vector<int32_t> hit_length_bins(const Traffic& traffic) {
  int32_t longest = 0;
  for (const Arrival& request : traffic.requests)
    longest = std::max(longest, request.prompt_tokens);
  std::vector<int32_t> bins = {0, 1};
  for (int32_t first = kChunkRows; first < longest; first *= 2) bins.push_back(first);
  return bins;
}

double hit_rate_of(const Replay& replay, const Traffic& traffic) {
  double cached = 0;
  double all = 0;
  for (size_t i = 0; i < replay.requests; ++i) {
    cached += replay.outcomes[i].hit;
    all += arrival_at(traffic, i).prompt_tokens;
  }
  return cached / all;
}

OrderedJson summarise(const Replay& replay, const Replay& bound, const Traffic& traffic) {
  int64_t read = 0;
  int64_t read_again = 0;
  int64_t written = 0;
  std::vector<int32_t> hits;
  std::vector<double> times;
  for (size_t i = 0; i < replay.requests; ++i) {
    const Outcome& outcome = replay.outcomes[i];
    read += arrival_at(traffic, i).prompt_tokens - outcome.hit;
    read_again += bound.outcomes[i].hit - outcome.hit;
    written += arrival_at(traffic, i).output_tokens;
    hits.push_back(outcome.hit);
    times.push_back(to_microseconds(outcome.milliseconds));
  }
  // A fleet is as quick as its busiest replica.
  const double busy_ms = std::ranges::max(replay.busy_ms);
  const double decoding_share = replay.decode_ms / (replay.cost.total() + replay.decode_ms);
  OrderedJson summary = {
      {"label", replay.policy->label},
      {"basis", replay.policy->basis},
      {"hit_rate", hit_rate_of(replay, traffic)},
      {"tokens_read", read},
      {"tokens_read_again", read_again},
      {"requests_per_second", 1000 * static_cast<double>(replay.requests) / busy_ms},
      {"prompts_per_second",
       1000 * static_cast<double>(replay.requests) / (busy_ms * (1 - decoding_share))},
      {"written_tokens_per_second", 1000 * static_cast<double>(written) / busy_ms},
      {"decoding_share", decoding_share},
      {"first_token_ms", percentiles_of(std::move(times))},
      {"hit_length", percentiles_of(std::move(hits))},
      {"requests_by_hit_length", hit_lengths_of(replay, traffic)},
      {"requests_by_tier", requests_by_tier(replay)}};
  for (size_t part = 0; part < Cost::kNames.size(); ++part)
    summary["mean_ms"][Cost::kNames[part]] =
        replay.cost.parts[part] / static_cast<double>(replay.requests);
  if (const double span_ms = span_ms_of(traffic); span_ms > 0) {
    summary["load"] = busy_ms / span_ms;
    summary["queued_first_token_ms"] = percentiles_of(with_waiting(replay, traffic));
  }
  compare_with_record(summary, replay, traffic);
  return summary;
}

void add_each_request(OrderedJson& summary, const Replay& replay, const Traffic& traffic) {
  OrderedJson::array_t hits(traffic.requests.size() + traffic.bad_lines.size());
  OrderedJson::array_t times(hits.size());
  for (size_t i = 0; i < replay.requests; ++i) {
    const auto bad_before = std::ranges::lower_bound(traffic.bad_lines, arrival_at(traffic, i).line,
                                                     {}, &BadLine::line) -
                            traffic.bad_lines.begin();
    hits[traffic.order[i] + bad_before] = replay.outcomes[i].hit;
    times[traffic.order[i] + bad_before] = to_microseconds(replay.outcomes[i].milliseconds);
  }
  summary["cached_tokens"] = std::move(hits);
  summary["prefill_ms"] = std::move(times);
}

OrderedJson costliest_misses(const Replay& replay, const Replay& bound, const Traffic& traffic) {
  constexpr size_t kListed = 8;
  std::vector<size_t> misses;
  for (size_t i = 0; i < replay.requests; ++i) {
    if (replay.outcomes[i].hit < bound.outcomes[i].hit) misses.push_back(i);
  }
  const auto end = misses.begin() + std::min(misses.size(), kListed);
  std::ranges::partial_sort(misses, end, {}, [&](size_t i) {
    return std::pair(bound.outcomes[i].milliseconds - replay.outcomes[i].milliseconds, i);
  });
  OrderedJson rows = OrderedJson::array();
  for (const size_t i : std::span(misses.begin(), end)) {
    const Arrival& request = arrival_at(traffic, i);
    rows.push_back({{"line", request.line},
                    {"id", request.id},
                    {"prompt_tokens", request.prompt_tokens},
                    {"cached_tokens", replay.outcomes[i].hit},
                    {"gap", name_of(replay.outcomes[i].gap)},
                    {"prefill_ms", to_microseconds(replay.outcomes[i].milliseconds)},
                    {"bound_cached_tokens", bound.outcomes[i].hit},
                    {"bound_prefill_ms", to_microseconds(bound.outcomes[i].milliseconds)}});
  }
  return rows;
}

}  // namespace reprise::simulate
