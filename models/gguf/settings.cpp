#include "models/gguf/settings.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/gguf/recipes.h"

namespace reprise {
namespace {

using Names = std::initializer_list<std::pair<const char*, const char*>>;

/// Copies each key that the file has. Whoever reads the result checks the values.
void copy_keys(const JsonFields& fields, const std::string& start, Names names, OrderedJson& to) {
  for (const auto& [key, name] : names) {
    if (const OrderedJson* value = fields.find(start + key)) to[name] = *value;
  }
}

OrderedJson rope_of(const Gguf& file, const GgufArchitecture& model, const StoredTensors& tensors) {
  const JsonFields fields = file.fields();
  const int64_t rotated =
      fields.integer(model.key("rope.dimension_count"), 2, model.head_size, model.head_size);
  OrderedJson rope = {{"partial_rotary_factor", static_cast<double>(rotated) / model.head_size}};
  copy_keys(fields, model.key("rope."),
            {{"freq_base", "rope_theta"},
             {"scale_linear", "factor"},
             {"scaling.factor", "factor"},
             {"scaling.original_context_length", "original_max_position_embeddings"},
             {"scaling.yarn_attn_factor", "attention_factor"},
             {"scaling.yarn_beta_fast", "beta_fast"},
             {"scaling.yarn_beta_slow", "beta_slow"},
             {"scaling.yarn_truncate", "truncate"}},
            rope);
  const std::string type =
      fields.string(model.key("rope.scaling.type"), rope.contains("factor") ? "linear" : "none");
  if (type != "none" && type != "linear" && type != "yarn")
    fields.refuse(model.key("rope.scaling.type"), "the supported types are none, linear and yarn");
  rope["rope_type"] = type == "none" ? "default" : type;
  if (const auto divisors = tensors.find(kRopeDivisors); divisors != tensors.end()) {
    require_weight(divisors->second, std::array{rotated / 2},
                   text("{}: tensor {}", file.origin(), kRopeDivisors));
    std::vector<float> values(rotated / 2);
    read_floats(divisors->second, 0, values);
    rope["frequency_divisors"] = values;
  }
  return rope;
}

int64_t key_block_size(const Gguf& file, const std::string& key) {
  if (!file.fields().has(key) || !file.fields().find(key)->is_array())
    return file.fields().integer(key, 1, INT32_MAX);
  // It is listed by layer, with 0 for a linear one.
  std::vector<int64_t> sizes = file.integers(key);
  std::erase(sizes, 0);
  if (sizes.empty())
    file.fields().refuse(key,
                         "no layer has an indexer. The converter writes this if config.json calls "
                         "the attention layers anything but full_attention: convert it again");
  if (std::ranges::count(sizes, sizes[0]) != std::ssize(sizes))
    file.fields().refuse(key, "all attention layers must have the same");
  return sizes[0];
}

void add_streams(const Gguf& file, const GgufArchitecture& model, OrderedJson& config) {
  const JsonFields fields = file.fields();
  const auto count = [&](const char* rest) {
    return fields.integer(model.key(rest), 1, INT32_MAX);
  };
  config.update(
      {{"hc_count", model.streams},
       {"hc_lowrank", model.stream_rank},
       // The converter does not record it, and llama.cpp always takes this one.
       {"output_gate_type", "sigmoid"},
       {"indexer_n_heads", count("attention.indexer.head_count")},
       {"indexer_head_dim", count("attention.indexer.key_length")},
       {"indexer_budget", count("attention.indexer.top_k")},
       {"indexer_compress_ratio", key_block_size(file, model.key("attention.compress_ratios"))}});
  if (model.ngram_layer < 0) return;
  const auto list = [&](const char* rest) {
    if (!fields.has(model.key(rest))) fields.refuse(model.key(rest), "the n-grams need it");
    return file.integers(model.key(rest));
  };
  const int64_t heads = std::ssize(list("ple.head_offsets"));
  config.update({{"ple_layer_ids", {static_cast<uint32_t>(model.ngram_layer + 1)}},
                 {"ngram_size", count("ple.ngram_size")},
                 {"heads_per_ngram", count("ple.heads_per_ngram")},
                 {"ple_conv_kernel_size", count("ple.conv_kernel")},
                 {"ple_embed_dim", heads * count("embedding_length_per_layer_input")},
                 {"eos_token_id", fields.integer(model.key("ple.eos_token_id"), 0, INT32_MAX)},
                 {"layer_multipliers", list("ple.layer_multipliers")},
                 {"ngram_heads_offsets", list("ple.head_offsets")},
                 {"ngram_heads_vocab_sizes", list("ple.head_vocab_sizes")}});
}

}  // namespace

OrderedJson config_of(const Gguf& file, const GgufArchitecture& model, const StoredTensors& tensors,
                      GgufFaults& faults) {
  const JsonFields fields = file.fields();
  const GgufTraits& traits = model.traits;
  const auto require = [&](const char* rest) {
    faults.note([&] { fields.integer(model.key(rest), 1, INT32_MAX); });
  };
  require("context_length");
  require(traits.has_experts && !traits.has_factors ? "expert_feed_forward_length"
                                                    : "feed_forward_length");
  if (traits.has_experts) require("expert_used_count");
  if (traits.has_shared_expert) require("expert_shared_feed_forward_length");
  faults.note([&] {
    const std::string key = model.key("attention.value_length");
    if (fields.integer(key, 1, INT32_MAX, model.head_size) != model.head_size)
      fields.refuse(key, text("a key has {}", model.head_size));
  });

  const bool has_biases = std::ranges::any_of(
      tensors, [](const auto& entry) { return entry.first.ends_with(".bias"); });
  OrderedJson config = {{"model_type", model.traits.model_type},
                        {"num_hidden_layers", model.layers},
                        {"mtp_num_hidden_layers", tensors.contains(kMtpInput) ? 1 : 0},
                        {"num_attention_heads", model.query_heads},
                        {"num_key_value_heads", model.kv_heads},
                        {"head_dim", model.head_size},
                        {"attention_bias", has_biases},
                        {"tie_word_embeddings", !tensors.contains("lm_head.weight")}};
  if (const auto table = tensors.find("model.embed_tokens.weight"); table != tensors.end())
    config["vocab_size"] = table->second.shape[0];
  faults.note([&] { config["rope_parameters"] = rope_of(file, model, tensors); });
  copy_keys(fields, model.key(""),
            {{"context_length", "max_position_embeddings"},
             {"embedding_length", "hidden_size"},
             {"feed_forward_length", "intermediate_size"},
             {"attention.layer_norm_rms_epsilon", "rms_norm_eps"},
             {"attention.causal", "is_causal"},
             {"ssm.conv_kernel", "linear_conv_kernel_dim"}},
            config);
  if (traits.has_experts) {
    config["num_local_experts"] = model.experts;
    // The converter does not record it, and llama.cpp always normalises.
    config["norm_topk_prob"] = true;
    copy_keys(fields, model.key("expert_"),
              {{"used_count", "num_experts_per_tok"},
               {"feed_forward_length", "moe_intermediate_size"},
               {"shared_feed_forward_length", "shared_expert_intermediate_size"}},
              config);
  }
  if (traits.has_factors) {
    copy_keys(fields, model.key(""),
              {{"attention.scale", "attention_multiplier"},
               {"embedding_scale", "embedding_multiplier"},
               {"residual_scale", "residual_multiplier"},
               {"logit_scale", "logits_scaling"}},
              config);
  }
  if (traits.has_streams) faults.note([&] { add_streams(file, model, config); });
  if (!traits.has_linear_layers) return config;
  config["linear_num_key_heads"] = model.key_heads;
  config["linear_num_value_heads"] = model.value_heads;
  // The converter writes an interval of 4 for any config that lists its layers instead.
  for (int32_t layer = 0; layer < model.layers; ++layer) {
    const bool attends = tensors.contains(text("model.layers.{}.self_attn.q_proj.weight", layer));
    config["layer_types"].push_back(attends ? "full_attention" : "linear_attention");
  }
  return config;
}

OrderedJson gguf_generation_config(const Gguf& file) {
  const JsonFields fields = file.fields();
  OrderedJson config = {{"eos_token_id", OrderedJson::array()}};
  // The ends of a sequence, of a turn and of a message.
  for (const char* end : {"eos", "eot", "eom"}) {
    const std::string key = text("tokenizer.ggml.{}_token_id", end);
    if (fields.has(key)) config["eos_token_id"].push_back(fields.integer(key, 0, INT32_MAX));
  }
  for (const int64_t id : file.integers("tokenizer.ggml.eos_token_ids"))
    config["eos_token_id"].push_back(id);
  copy_keys(fields, "general.sampling.",
            {{"temp", "temperature"},
             {"top_k", "top_k"},
             {"top_p", "top_p"},
             {"min_p", "min_p"},
             {"penalty_repeat", "repetition_penalty"}},
            config);
  return config;
}

}  // namespace reprise
