// The report for a terminal.

#include <cmath>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "tools/simulate/report.h"

namespace reprise::simulate {
namespace {

using Row = std::vector<std::string>;

/// The first column is flush left, and the others right.
std::string aligned(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string lines = "\n";
  for (const Row& row : rows) {
    lines += text("{:<{}}", row[0], widths[0]);
    for (size_t i = 1; i < row.size(); ++i) lines += text("  {:>{}}", row[i], widths[i]);
    lines += '\n';
  }
  return lines;
}

std::string count(const OrderedJson& value) { return grouped(value.get<int64_t>()); }
std::string percent(double share) { return text("{:.1f}%", 100 * share); }
std::string words(const OrderedJson& value) { return value.get<std::string>(); }

std::string decimal(double value) {
  return value >= 100 ? grouped(std::llround(value)) : text("{:.{}f}", value, value < 10 ? 2 : 1);
}

std::string heading(const OrderedJson& report) {
  const OrderedJson& traffic = report["traffic"];
  const OrderedJson& profile = report["profile"];
  const OrderedJson& memory = report["memory"];
  std::string origin = words(profile["origin"]);
  std::ranges::replace_if(origin, [](unsigned char c) { return c < ' '; }, ' ');
  if (const std::string caveat = profile["caveat"]; !caveat.empty()) origin += '\n' + caveat;
  return text(
      "{} requests{} with {} prompt tokens; the median prompt has {}\n"
      "Cache of each engine: {} MiB on the device and {} MiB of RAM; Reprise also has {} MiB of "
      "disk\n"
      "Rates: {}, {}. {}\n",
      count(traffic["requests"]),
      traffic["seconds"].is_null() ? "" : text(" in {} s", decimal(traffic["seconds"])),
      count(traffic["prompt_tokens"]), count(traffic["prompt_length"]["p50"]),
      count(memory["device_mib"]), count(memory["ram_mib"]), count(memory["disk_mib"]),
      printable(words(profile["device"])), profile["calibrated"] ? "calibrated" : "NOT calibrated",
      origin);
}

std::string fleet_of(const OrderedJson& report) {
  const OrderedJson& fleet = report["fleet"];
  std::string lines;
  if (fleet["replicas"] != 1)
    lines += text("Fleet: {} such replicas, routed by {}; rates and the load go by the busiest\n",
                  count(fleet["replicas"]), words(fleet["routing"]));
  if (const OrderedJson& tier = fleet["shared_tier"]; !tier.is_null())
    lines += text("Shared tier: {} GB/s for each replica, and {} ms for a round trip\n",
                  decimal(tier["gb_per_second"]), decimal(tier["latency_ms"]));
  return lines;
}

/// A row for each label, and a column for each policy.
class PolicyTable {
 public:
  PolicyTable(const OrderedJson& policies, const char* title) : policies_(policies) {
    add(title, [](const OrderedJson& policy) { return words(policy["label"]); });
  }

  void add(const std::string& label, const std::function<std::string(const OrderedJson&)>& cell) {
    Row& row = rows.emplace_back(Row{label});
    for (const OrderedJson& policy : policies_) row.push_back(cell(policy));
  }

  void add_percentiles(const char* label, const char* field) {
    for (const char* rank : {"p50", "p90", "p99"})
      add(text("{}, {}", label, rank),
          [&](const OrderedJson& it) { return decimal(it[field][rank]); });
  }

  std::vector<Row> rows;

 private:
  const OrderedJson& policies_;
};

std::string results(const OrderedJson& report) {
  PolicyTable table(report["policies"], "");
  table.add("Requests a second",
            [](const OrderedJson& it) { return decimal(it["requests_per_second"]); });
  table.add("Tokens written a second",
            [](const OrderedJson& it) { return decimal(it["written_tokens_per_second"]); });
  table.add("Time spent decoding",
            [](const OrderedJson& it) { return percent(it["decoding_share"]); });
  table.add("Hit rate", [](const OrderedJson& it) { return percent(it["hit_rate"]); });
  table.add("Tokens read", [](const OrderedJson& it) { return count(it["tokens_read"]); });
  table.add("Tokens read again",
            [](const OrderedJson& it) { return count(it["tokens_read_again"]); });
  table.add_percentiles("First token, ms", "first_token_ms");
  const OrderedJson& first = report["policies"].front();
  if (first.contains("load")) {
    table.add("Load on one device", [](const OrderedJson& it) { return percent(it["load"]); });
    table.add_percentiles("With its queue, ms", "queued_first_token_ms");
  }
  if (first.contains("recorded"))
    table.add("Same hit as recorded",
              [](const OrderedJson& it) { return count(it["recorded"]["same_hit"]); });
  return aligned(table.rows);
}

std::string hit_lengths(const OrderedJson& report) {
  const OrderedJson& bins = report["hit_length_bins"];
  PolicyTable table(report["policies"], "Requests that hit");
  for (size_t i = 0; i < bins.size(); ++i) {
    const auto has_some = [&](const OrderedJson& it) {
      return it["requests_by_hit_length"][i] != 0;
    };
    if (std::ranges::none_of(report["policies"], has_some)) continue;
    table.add(i == 0 ? "nothing"
              : i + 1 < bins.size()
                  ? text("{} to {}", count(bins[i]), grouped(bins[i + 1].get<int64_t>() - 1))
                  : count(bins[i]) + " or more",
              [&](const OrderedJson& it) { return count(it["requests_by_hit_length"][i]); });
  }
  return aligned(table.rows);
}

std::string sweep(const OrderedJson& report) {
  const OrderedJson& sweep = report["sweep"];
  if (sweep.is_null()) return "";
  std::vector<Row> rows = {{"Hit rate with a cache of"}};
  for (const OrderedJson& size : sweep["mib"]) rows.push_back({count(size) + " MiB"});
  for (const auto& [name, rates] : sweep["hit_rate"].items()) {
    rows[0].push_back(words(report["policies"][name]["label"]));
    for (size_t i = 0; i < rates.size(); ++i) rows[i + 1].push_back(percent(rates[i]));
  }
  return aligned(rows) + text("(the first {} requests, in one tier)\n", count(sweep["requests"]));
}

std::string costs(const OrderedJson& report) {
  std::vector<Row> rows = {{"Prompt", "Cold, ms", "Half hit", "Knee at a hit of", "There",
                            "Full hit", "From RAM", "From disk"}};
  for (const OrderedJson& curve : report["cost_curves"]) {
    const OrderedJson& times = curve["ms"];
    const std::vector<int32_t> hits = curve["hits"];
    const auto half =
        std::ranges::find(hits, curve["prompt_tokens"].get<int32_t>() / 2) - hits.begin();
    rows.push_back({count(curve["prompt_tokens"]), decimal(times["device"].front()),
                    decimal(times["device"][half]), count(curve["knee"]["hit"]),
                    decimal(curve["knee"]["ms"]), decimal(times["device"].back()),
                    decimal(times["ram"].back()), decimal(times["disk"].back())});
  }
  return aligned(rows);
}

std::string verdict(const char* name, const OrderedJson& tier) {
  const OrderedJson& from = tier["beats_reading_from"];
  return text("{} at {} GB/s{} {}.\n", name, decimal(tier["gb_per_second"]),
              tier["assumed"] ? " (assumed)" : "",
              from.is_null() ? "does not beat a re-read"
                             : text("beats a re-read for hits of {} tokens or more", count(from)));
}

}  // namespace

std::string as_table(const OrderedJson& report) {
  const std::string caveat = report["caveat"];
  std::string table = heading(report) + fleet_of(report) + (caveat.empty() ? "" : caveat + "\n") +
                      results(report) + hit_lengths(report) + sweep(report) + costs(report) + '\n' +
                      verdict("RAM", report["tiers"]["ram"]) +
                      verdict("The disk", report["tiers"]["disk"]);
  if (std::ranges::any_of(report["policies"],
                          [](const OrderedJson& it) { return it["basis"] == kPeerBasis; }))
    table += text("(model): {}, timed at the same rates. It was not run.\n", kPeerBasis);
  return table;
}

}  // namespace reprise::simulate
