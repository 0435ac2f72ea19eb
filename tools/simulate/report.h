#pragma once

// The report is the JSON of --json. The table and the page are made from it alone.

#include "tools/simulate/replay.h"

namespace reprise::simulate {

/// Lengths and times of the requests.
OrderedJson describe_traffic(const Traffic& traffic);
/// The first token of each bin of `requests_by_hit_length`.
std::vector<int32_t> hit_length_bins(const Traffic& traffic);
/// Both replays cover all of the traffic.
OrderedJson summarise(const Replay& replay, const Replay& bound, const Traffic& traffic);
/// Adds lists with an item for each line of the file that is not blank; null for a bad one.
void add_each_request(OrderedJson& summary, const Replay& replay, const Traffic& traffic);
/// The requests whose first token is furthest behind the bound's.
OrderedJson costliest_misses(const Replay& replay, const Replay& bound, const Traffic& traffic);
double hit_rate_of(const Replay& replay, const Traffic& traffic);

/// Time against the length of the hit, from each tier, with its knee.
OrderedJson cost_curve(const CostModel& costs, int32_t prompt_tokens);
/// Where RAM and the disk are quicker than reading the hit again.
OrderedJson compare_tiers(const CostModel& costs, int32_t context);

std::string as_table(const OrderedJson& report);
std::string as_page(const OrderedJson& report);

}  // namespace reprise::simulate
