#include "tools/simulate/cost_model.h"

#include <algorithm>

#include "runtime/program/costs.h"
#include "runtime/state/heap.h"

namespace reprise::simulate {

Workload::Workload(const Program& program) {
  for (const OperationCost& cost : costs_of(program)) {
    ++operations;
    (cost.is_in_head ? head_weight_bytes : trunk_weight_bytes) += cost.weight_bytes;
    if (cost.is_in_head) continue;
    if (cost.groups > 1) grouped_products.push_back(cost);
    flops_per_key += cost.flops_per_key;
    (cost.state_bytes > 0 ? scan_flops : product_flops) += cost.flops_per_row;
    if (cost.flops_per_row + cost.flops_per_key == 0) activation_bytes += cost.bytes_per_row;
  }
  const StateLayout& layout = program.geometry().state;
  page_bytes = layout.block_bytes(BlockKind::kPage);
  state_bytes = layout.block_bytes(BlockKind::kState);
}

double Workload::trunk_weight_bytes_for(int32_t rows) const {
  double bytes = trunk_weight_bytes;
  for (const OperationCost& cost : grouped_products)
    bytes += cost.weight_bytes_for(rows) - static_cast<double>(cost.weight_bytes);
  return bytes;
}

uint64_t Workload::bytes_of_hit(int32_t tokens) const {
  return divide_up(tokens, kPageRows) * page_bytes + (tokens >= kChunkRows ? state_bytes : 0);
}

double Workload::attention_flops(int32_t before, int32_t rows) const {
  return flops_per_key * rows * (before + (rows + 1) / 2.0);
}

Cost& Cost::operator+=(const Cost& more) {
  std::ranges::transform(parts, more.parts, parts.begin(), std::plus<>());
  return *this;
}

Cost CostModel::step(int32_t before, int32_t rows) const {
  const Workload& work = workload_;
  const double trunk_read =
      at_gb_per_second(work.trunk_weight_bytes_for(rows), profile_.weight_gb_per_second);
  const double products = at_tflops(work.product_flops * rows, profile_.products.tflops_at(rows));
  Cost cost;
  cost.parts[Cost::kWeights] =
      trunk_read + at_gb_per_second(work.head_weight_bytes, profile_.weight_gb_per_second);
  // The weights arrive while the products run, so the slower of the two counts.
  cost.parts[Cost::kProducts] = std::max(products - trunk_read, 0.0);
  cost.parts[Cost::kAttention] =
      at_tflops(work.attention_flops(before, rows), profile_.attention.tflops_at(rows));
  cost.parts[Cost::kScan] = at_tflops(work.scan_flops * rows, profile_.scan_tflops);
  cost.parts[Cost::kOther] =
      at_gb_per_second(work.activation_bytes * rows, profile_.activation_gb_per_second) +
      work.operations * profile_.operation_us / 1e3;
  return cost;
}

double CostModel::fetch_ms(const Fetch& fetch) const {
  return at_gb_per_second(fetch.from_ram, gb_per_second(Tier::kRam)) +
         at_gb_per_second(fetch.from_disk, gb_per_second(Tier::kDisk)) +
         at_gb_per_second(fetch.from_remote, profile_.remote_gb_per_second) +
         fetch.round_trips * profile_.remote_latency_ms;
}

Cost CostModel::request(int32_t prompt_tokens, int32_t hit, Fetch fetch) const {
  Cost cost;
  cost.parts[Cost::kLookup] = hit * profile_.lookup_ns_per_token / 1e6;
  cost.parts[Cost::kFetch] = fetch_ms(fetch);
  for (int32_t before = hit; before < prompt_tokens; before += step_rows_)
    cost += step(before, std::min(prompt_tokens - before, step_rows_));
  return cost;
}

Cost CostModel::request(int32_t prompt_tokens, int32_t hit, Tier tier) const {
  const uint64_t bytes = workload_.bytes_of_hit(hit);
  return request(prompt_tokens, hit,
                 Fetch{tier == Tier::kRam ? bytes : 0, tier == Tier::kDisk ? bytes : 0});
}

double CostModel::decode_ms(int32_t clients, int32_t shared, int32_t own) const {
  const Cost together = step(0, clients);
  const double loaded = own + static_cast<double>(shared) / clients;
  const double key_bytes = loaded * static_cast<double>(workload_.page_bytes) / kPageRows;
  return (together.total() - together.parts[Cost::kAttention]) / clients +
         at_gb_per_second(static_cast<double>(workload_.state_bytes),
                          profile_.activation_gb_per_second) +
         at_gb_per_second(key_bytes, profile_.weight_gb_per_second) +
         at_tflops(workload_.flops_per_key * shared, profile_.attention.tflops_at(clients));
}

double CostModel::gb_per_second(Tier tier) const {
  return tier == Tier::kRam ? profile_.ram_gb_per_second
                            : profile_.disk_gb_per_second.value_or(kAssumedDiskRate);
}

}  // namespace reprise::simulate
