#include "models/gguf/architecture.h"

#include <algorithm>
#include <optional>
#include <vector>

#include <nlohmann/json.hpp>

#include "kernels/gdn_scan/gdn_shape.h"
#include "kernels/route/route.h"
#include "kernels/support/format.h"
#include "runtime/program/limits.h"

namespace reprise {
namespace {

constexpr GgufTraits kArchitectures[] = {
    {.name = "granitemoe",
     .model_type = "granitemoe",
     .has_output_bias = true,
     .has_ffn_norm = true,
     .has_experts = true,
     .has_factors = true,
     .interleaves_rotated_heads = true},
    {.name = "llama",
     .model_type = "llama",
     .has_output_bias = true,
     .has_ffn_norm = true,
     .interleaves_rotated_heads = true},
    {.name = "qwen2", .model_type = "qwen2", .has_ffn_norm = true},
    {.name = "qwen3",
     .model_type = "qwen3",
     .has_output_bias = true,
     .has_head_norms = true,
     .has_ffn_norm = true},
    {.name = "qwen3moe",
     .model_type = "qwen3_moe",
     .has_output_bias = true,
     .has_head_norms = true,
     .has_ffn_norm = true,
     .has_experts = true},
    {.name = "qwen3next",
     .model_type = "qwen3_next",
     .has_output_bias = true,
     .has_head_norms = true,
     .has_post_attention_norm = true,
     .has_linear_layers = true,
     .joins_by_key_head = true,
     .has_experts = true,
     .has_shared_expert = true,
     .has_output_gate = true,
     .adds_one_to_norms = true},
    {.name = "qwen35",
     .model_type = "qwen3_5_text",
     .has_output_bias = true,
     .has_head_norms = true,
     .has_post_attention_norm = true,
     .has_linear_layers = true,
     .has_output_gate = true,
     .adds_one_to_norms = true},
    {.name = "qwen35moe",
     .model_type = "qwen3_5_moe_text",
     .has_output_bias = true,
     .has_head_norms = true,
     .has_post_attention_norm = true,
     .has_linear_layers = true,
     .has_experts = true,
     .has_shared_expert = true,
     .has_output_gate = true,
     .adds_one_to_norms = true},
    {.name = "qwen4exp",
     .model_type = "qwen4_exp_text",
     .has_output_bias = true,
     .has_head_norms = true,
     .has_linear_layers = true,
     .has_experts = true,
     .has_shared_expert = true,
     .has_streams = true,
     .has_output_gate = true,
     .adds_one_to_norms = true},
};

/// Ollama lists them by layer, with 0 for a linear one.
int32_t read_kv_heads(const Gguf& file, const std::string& key, int32_t query_heads) {
  const JsonFields fields = file.fields();
  if (!fields.has(key) || !fields.find(key)->is_array())
    return static_cast<int32_t>(fields.integer(key, 1, program_limits::kHeads, query_heads));
  std::vector<int64_t> counts = file.integers(key);
  std::erase(counts, 0);
  if (counts.empty() || std::ranges::count(counts, counts[0]) != std::ssize(counts) ||
      counts[0] < 1 || counts[0] > query_heads)
    fields.refuse(key, text("all attention layers must have the same, from 1 to {}", query_heads));
  return static_cast<int32_t>(counts[0]);
}

}  // namespace

const GgufTraits* find_gguf_traits(const Gguf& file) {
  const std::string name = file.fields().string("general.architecture", "");
  const auto* found = std::ranges::find(kArchitectures, name, &GgufTraits::name);
  return found != std::end(kArchitectures) ? found : nullptr;
}

GgufTraits gguf_traits(const Gguf& file) {
  if (const GgufTraits* traits = find_gguf_traits(file)) return *traits;
  std::vector<std::string> supported;
  for (const GgufTraits& traits : kArchitectures) supported.emplace_back(traits.name);
  file.fields().refuse("general.architecture", "the supported ones are " + in_words(supported));
}

GgufArchitecture::GgufArchitecture(const Gguf& file) : traits(gguf_traits(file)) {
  namespace limits = program_limits;
  const JsonFields fields = file.fields();
  const auto count = [&](std::string_view rest, int64_t least, int64_t most,
                         std::optional<int64_t> fallback = {}) {
    return static_cast<int32_t>(fields.integer(key(rest), least, most, fallback));
  };
  const int32_t blocks = count("block_count", 1, limits::kLayers);
  mtp_layers = count("nextn_predict_layers", 0, blocks - 1, 0);
  layers = blocks - mtp_layers;
  query_heads = count("attention.head_count", 1, limits::kHeads);
  kv_heads = read_kv_heads(file, key("attention.head_count_kv"), query_heads);
  head_size = count("attention.key_length", 1, limits::kExtent,
                    count("embedding_length", query_heads, limits::kExtent) / query_heads);
  if (traits.has_experts) experts = count("expert_count", 2, kMaxExperts);
  if (traits.has_streams) {
    streams = count("hyper_connection.count", 1, limits::kHeads);
    stream_rank = count("hyper_connection.low_rank", 1, limits::kExtent);
    const std::vector<int64_t> with_ngrams = file.integers(key("ple.layers"));
    if (with_ngrams.size() > 1 || std::ranges::any_of(with_ngrams, [&](int64_t layer) {
          return layer < 0 || layer >= layers;
        }))
      fields.refuse(key("ple.layers"), text("it must name one layer, from 0 to {}", layers - 1));
    if (!with_ngrams.empty()) ngram_layer = static_cast<int32_t>(with_ngrams[0]);
  }
  if (!traits.has_linear_layers) return;
  if (count("ssm.state_size", 1, INT32_MAX) != kGdnHead)
    fields.refuse(key("ssm.state_size"), text("only {} is supported", kGdnHead));
  key_heads = count("ssm.group_count", 1, limits::kHeads);
  value_heads = count("ssm.time_step_rank", 1, limits::kHeads);
  spreads_value_heads = fields.flag(key("ssm.v_head_reordered"), !traits.joins_by_key_head);
  if (value_heads % key_heads != 0) {
    fields.refuse(key("ssm.time_step_rank"),
                  text("it must be a multiple of {}, {}", key("ssm.group_count"), key_heads));
  }
}

}  // namespace reprise
