#include "tools/serve/metrics.h"

#include <algorithm>

#include "kernels/support/format.h"
#include "runtime/session/session.h"

namespace reprise::serve {

void Metrics::count_request(std::string_view route, int status) {
  const std::scoped_lock lock(mutex_);
  ++answers_[{std::string(route), status}];
}

void Metrics::time_first_token(double seconds) {
  const std::scoped_lock lock(mutex_);
  ++first_tokens_[std::ranges::lower_bound(kBounds, seconds) - kBounds.begin()];
  first_token_seconds_ += seconds;
}

std::string Metrics::report(const SessionStatistics& session, const Gauges& gauges) const {
  std::string lines;
  std::string_view family;
  const auto declare = [&](std::string_view name, const char* type, const char* help) {
    family = name;
    lines += text("# HELP reprise_{0} {1}\n# TYPE reprise_{0} {2}\n", name, help, type);
  };
  const auto sample = [&](std::string_view suffix, auto value) {
    lines += text("reprise_{}{} {}\n", family, suffix, value);
  };
  const auto single = [&](std::string_view name, int64_t value, const char* help) {
    declare(name, name.ends_with("_total") ? "counter" : "gauge", help);
    sample("", value);
  };
  single("prompt_tokens_total", session.prompt_tokens, "Tokens of prompts, cached or not.");
  single("cached_tokens_total", session.cached_tokens,
         "Tokens of prompts that were not computed again.");
  single("generated_tokens_total", session.generated_tokens, "Tokens of answers.");
  single("drafted_tokens_total", session.drafted_tokens, "Drafts that were verified.");
  single("accepted_tokens_total", session.accepted_tokens, "Drafts that became tokens of answers.");
  single("encoded_images_total", session.encoded_images,
         "Images that the vision tower has encoded.");
  single("expert_hits_total", session.expert_hits,
         "Experts that a step found in the device's cache.");
  single("expert_misses_total", session.expert_misses,
         "Experts that a step needed from host memory.");
  single("expert_fetched_bytes_total", session.expert_fetched_bytes,
         "Bytes of experts that were fetched.");
  single("expert_slots", session.expert_slots, "Experts that the device's cache has room for.");
  single("connections", gauges.connections, "Open connections.");
  single("requests_in_progress", requests, "Requests that run or wait.");
  single("request_memory_bytes", gauges.memory_bytes, "What requests in flight have claimed.");
  single("request_memory_peak_bytes", gauges.most_memory_bytes, "The most that they ever have.");
  single("request_memory_limit_bytes", gauges.memory_limit_bytes, "The most that they may.");
  single("log_lines_dropped_total", gauges.dropped_log_lines, "Lines that were not read in time.");
  single("sequences_running", session.running, "Sequences within --parallel.");
  single("sequences_waiting", session.waiting, "Sequences that wait for their turn.");
  declare("cache_bytes", "gauge", "What each tier of the cache holds.");
  sample("{tier=\"device\"}", session.cache_device_bytes.load());
  sample("{tier=\"ram\"}", session.cache_ram_bytes.load());

  const std::scoped_lock lock(mutex_);
  declare("requests_total", "counter",
          "Requests that have ended. Status 499 is a client that left.");
  for (const auto& [key, count] : answers_)
    sample(text("{{route=\"{}\",status=\"{}\"}}", key.first, key.second), count);
  declare("first_token_seconds", "histogram",
          "From joining the queue to a sequence's first token.");
  int64_t total = 0;
  for (size_t i = 0; i < first_tokens_.size(); ++i) {
    sample(text("_bucket{{le=\"{}\"}}", i < kBounds.size() ? text("{}", kBounds[i]) : "+Inf"),
           total += first_tokens_[i]);
  }
  sample("_sum", first_token_seconds_);
  sample("_count", total);
  return lines;
}

}  // namespace reprise::serve
