// What the cost model says by itself, whatever the policy.

#include <set>

#include <nlohmann/json.hpp>

#include "tools/output.h"
#include "tools/simulate/report.h"

namespace reprise::simulate {
namespace {

/// A typical turn. Its steps are paid for whether the hit is fetched or read.
constexpr int32_t kNewTokens = 256;

/// From `first` to `last`, each about a sixth above the one before.
std::vector<int32_t> growing(int32_t first, int32_t last, int32_t multiple) {
  std::vector<int32_t> values;
  for (int32_t value = first; value < last; value = round_up(value + value / 6 + 1, multiple))
    values.push_back(value);
  values.push_back(last);
  return values;
}

// The tokens whose products, at the device's best rate, take as long as reading their weights.
int32_t rows_at_knee(const CostModel& costs) {
  const Workload& work = costs.workload();
  const Profile& profile = costs.profile();
  const double best =
      std::ranges::max(profile.products.points, {}, &RateByRows::Point::tflops).tflops;
  const double rows =
      at_gb_per_second(work.trunk_weight_bytes_for(INT32_MAX), profile.weight_gb_per_second) /
      at_tflops(work.product_flops, best);
  return rows < INT32_MAX ? std::max(static_cast<int32_t>(rows), 1) : INT32_MAX;
}

/// The rate at which fetching a hit takes as long as reading it.
double break_even_rate(const CostModel& costs, int32_t hit) {
  constexpr double kLeastSavedMs = 1e-6;
  const double saved =
      costs.request(hit + kNewTokens, 0).total() - costs.request(hit + kNewTokens, hit).total();
  return at_gb_per_second(static_cast<double>(costs.workload().bytes_of_hit(hit)),
                          std::max(saved, kLeastSavedMs));
}

}  // namespace

OrderedJson cost_curve(const CostModel& costs, int32_t prompt_tokens) {
  constexpr int32_t kEvenSteps = 64;
  const int32_t knee = std::max(prompt_tokens - rows_at_knee(costs), 0);
  std::set<int32_t> hits = {knee};
  for (int64_t i = 0; i < kEvenSteps; ++i) hits.insert(prompt_tokens * i / kEvenSteps);
  for (const int32_t unread : growing(1, prompt_tokens, 1)) hits.insert(prompt_tokens - unread);
  OrderedJson curve = {
      {"prompt_tokens", prompt_tokens},
      {"knee",
       {{"hit", knee}, {"ms", to_microseconds(costs.request(prompt_tokens, knee).total())}}},
      {"hits", hits}};
  for (const Tier tier : {Tier::kDevice, Tier::kRam, Tier::kDisk}) {
    for (const int32_t hit : hits)
      curve["ms"][name_of(tier)].push_back(
          to_microseconds(costs.request(prompt_tokens, hit, tier).total()));
  }
  return curve;
}

OrderedJson compare_tiers(const CostModel& costs, int32_t context) {
  const int32_t longest = std::max((context - kNewTokens) / kPageRows, 1) * kPageRows;
  const std::vector<int32_t> hits = growing(kPageRows, longest, kPageRows);
  std::vector<double> rates(hits.size());
  std::ranges::transform(hits, rates.begin(),
                         [&](int32_t hit) { return break_even_rate(costs, hit); });
  OrderedJson tiers = {
      {"new_tokens", kNewTokens}, {"hits", hits}, {"break_even_gb_per_second", rates}};
  for (const Tier tier : {Tier::kRam, Tier::kDisk}) {
    const double rate = costs.gb_per_second(tier);
    // From the first sample after the last loss, it goes back page by page.
    size_t first = hits.size();
    while (first > 0 && rates[first - 1] < rate) --first;
    OrderedJson wins_from;
    if (first < hits.size()) {
      int32_t hit = hits[first];
      while (hit > kPageRows && break_even_rate(costs, hit - kPageRows) < rate) hit -= kPageRows;
      wins_from = hit;
    }
    tiers[name_of(tier)] = {{"gb_per_second", rate},
                            {"assumed", tier == Tier::kDisk && !costs.profile().disk_gb_per_second},
                            {"beats_reading_from", wins_from}};
  }
  return tiers;
}

}  // namespace reprise::simulate
