#include "tools/serve/metrics.h"

#include <algorithm>
#include <ctime>

#include "kernels/support/format.h"
#include "runtime/session/session.h"

namespace reprise::serve {
namespace {

void add_tiers(Exposition& out, const SessionStatistics& session) {
  const auto of_tier = [&](Tier tier, double value) {
    out.sample(label("tier", name_of(tier)), value);
  };
  const auto of_cold_tiers = [&](std::atomic<int64_t> ColdCounts::* count) {
    for (size_t tier = 0; tier < kTiers; ++tier) {
      if (session.cold[tier] != nullptr)
        of_tier(static_cast<Tier>(tier), session.cold[tier]->*count);
    }
  };
  out.declare("cache_bytes", "What each tier of this replica holds.");
  of_tier(Tier::kDevice, session.cache_device_bytes);
  of_tier(Tier::kRam, session.cache_ram_bytes);
  if (const ColdCounts* disk = session.cold[static_cast<size_t>(Tier::kDisk)])
    of_tier(Tier::kDisk, disk->held_bytes);
  out.declare("cache_hit_tokens_total", "Cached tokens of generations, by their slowest tier.");
  for (size_t tier = 1; tier < kTiers; ++tier)
    of_tier(static_cast<Tier>(tier), session.cached_tokens_by_tier[tier]);
  out.declare("cache_read_bytes_total", "What has come back from each tier.");
  of_tier(Tier::kRam, session.cache_promoted_bytes);
  of_cold_tiers(&ColdCounts::read_bytes);
  out.declare("cache_written_bytes_total", "What each tier below RAM has been given.");
  of_cold_tiers(&ColdCounts::written_bytes);
  out.declare("cache_failures_total", "Lookups, restores and saves that failed.");
  of_cold_tiers(&ColdCounts::failures);
  out.single("cache_evictions_total", session.cache_evictions,
             "Pages and checkpoints that were dropped for lack of memory.");
}

// A gateway sends an adapter's requests where it runs, and here every loaded one can.
void add_adapters(Exposition& out, std::span<const std::string> names) {
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : ",") + name;
  out.declare("lora_requests_info", "The loaded adapters. Its value is the time.");
  out.sample(text(R"(max_lora="{}",{},waiting_lora_adapters="")", names.size(),
                  label("running_lora_adapters", list)),
             std::time(nullptr));
}

}  // namespace

void Metrics::count_request(std::string_view route, int status) {
  const std::scoped_lock lock(mutex_);
  ++answers_[{std::string(route), status}];
}

void Metrics::note_answer(const Generation& answer, double seconds) {
  ++(answer.finish_reason == FinishReason::kStop ? stopped_answers_ : cut_answers_);
  request_seconds_.add(seconds);
  prefill_seconds_.add(answer.prefill_ms / 1000);
  decode_seconds_.add(answer.decode_ms / 1000);
  prompt_lengths_.add(answer.prompt_tokens);
  answer_lengths_.add(static_cast<double>(answer.tokens.size()));
}

std::string Metrics::report(const SessionStatistics& session, const Gauges& gauges) const {
  return under_our_names(session, gauges) + under_vllms_names(session, gauges);
}

std::string Metrics::under_our_names(const SessionStatistics& session, const Gauges& gauges) const {
  Exposition out("reprise_", "");
  out.single("prompt_tokens_total", session.prompt_tokens, "Tokens of prompts, cached or not.");
  out.single("cached_tokens_total", session.cached_tokens,
             "Tokens of prompts that were not computed again.");
  out.single("generated_tokens_total", session.generated_tokens, "Tokens of answers.");
  out.single("drafted_tokens_total", session.drafted_tokens, "Drafts that were verified.");
  out.single("accepted_tokens_total", session.accepted_tokens,
             "Drafts that became tokens of answers.");
  out.single("encoded_images_total", session.encoded_images,
             "Images that the vision tower has encoded.");
  out.single("expert_hits_total", session.expert_hits,
             "Experts that a step found in the device's cache.");
  out.single("expert_misses_total", session.expert_misses,
             "Experts that a step needed from host memory.");
  out.single("expert_fetched_bytes_total", session.expert_fetched_bytes,
             "Bytes of experts that were fetched.");
  out.single("expert_slots", session.expert_slots, "Experts that the device's cache has room for.");
  out.single("connections", gauges.connections, "Open connections.");
  out.single("requests_in_progress", requests, "Requests that run or wait.");
  out.single("request_memory_bytes", gauges.memory_bytes, "What requests in flight have claimed.");
  out.single("request_memory_peak_bytes", gauges.most_memory_bytes,
             "The most that they ever have.");
  out.single("request_memory_limit_bytes", gauges.memory_limit_bytes, "The most that they may.");
  out.single("log_lines_dropped_total", gauges.dropped_log_lines,
             "Lines that were not read in time.");
  out.single("sequences_running", session.running, "Sequences within --parallel.");
  out.single("sequences_waiting", session.waiting, "Sequences that wait for their turn.");
  out.single("sequence_bytes", session.sequence_bytes, "Device memory of running sequences.");
  out.single("preemptions_total", session.preemptions,
             "Requests that gave way for lack of memory.");
  add_tiers(out, session);
  out.histogram("first_token_seconds", first_token_seconds,
                "From joining the queue to a sequence's first token.");
  out.histogram("token_gap_seconds", token_gap_seconds, "From one token of an answer to the next.");

  const std::scoped_lock lock(mutex_);
  out.declare("requests_total", "Requests that have ended. Status 499 is a client that left.");
  for (const auto& [key, count] : answers_)
    out.sample(text("{},status=\"{}\"", label("route", key.first), key.second), count);
  return out.lines;
}

std::string Metrics::under_vllms_names(const SessionStatistics& session,
                                       const Gauges& gauges) const {
  Exposition out("vllm:", label("engine", "0") + ',' + label("model_name", gauges.model_name));
  out.single("num_requests_running", session.running, "Sequences within --parallel.");
  out.single("num_requests_waiting", session.waiting, "Sequences that wait for their turn.");
  out.single(
      "kv_cache_usage_perc",
      std::min(static_cast<double>(session.sequence_bytes) / session.heap_bytes, 1.0),
      "The share of memory that running sequences take, from 0 to 1. The cache would give way.");
  out.single("prompt_tokens_total", session.prompt_tokens, "Tokens of prompts, cached or not.");
  out.single("generation_tokens_total", session.generated_tokens, "Tokens of answers.");
  out.single("prefix_cache_queries_total", session.prompt_tokens, "Tokens that were looked up.");
  out.single("prefix_cache_hits_total", session.cached_tokens, "Those that any tier had.");
  out.single("num_preemptions_total", session.preemptions, "Requests that gave way.");
  out.single("spec_decode_num_draft_tokens_total", session.drafted_tokens, "Drafts.");
  out.single("spec_decode_num_accepted_tokens_total", session.accepted_tokens, "Accepted drafts.");
  out.declare("request_success_total", "Answers that have ended.");
  out.sample(label("finished_reason", "stop"), stopped_answers_);
  out.sample(label("finished_reason", "length"), cut_answers_);
  out.declare("cache_config_info", "The size of a page, and how many the device has room for.");
  out.sample(text(R"(block_size="{}",num_gpu_blocks="{}",enable_prefix_caching="{}")", kPageRows,
                  session.heap_pages, gauges.has_cache ? "True" : "False"),
             1);
  if (gauges.adapters) add_adapters(out, *gauges.adapters);
  out.histogram("time_to_first_token_seconds", first_token_seconds, "From joining the queue.");
  out.histogram("inter_token_latency_seconds", token_gap_seconds, "From one token to the next.");
  out.histogram("e2e_request_latency_seconds", request_seconds_,
                "From arrival to an answer's end.");
  out.histogram("request_queue_time_seconds", queue_seconds,
                "From joining the queue to the mount.");
  out.histogram("request_prefill_time_seconds", prefill_seconds_, "From there to the first token.");
  out.histogram("request_decode_time_seconds", decode_seconds_, "From there to the last.");
  out.histogram("request_prompt_tokens", prompt_lengths_, "The lengths of prompts.");
  out.histogram("request_generation_tokens", answer_lengths_, "The lengths of answers.");
  return out.lines;
}

}  // namespace reprise::serve
