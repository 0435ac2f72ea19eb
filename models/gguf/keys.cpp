#include "models/gguf/keys.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"

namespace reprise {
namespace {

// Each list has keys without their architecture. One that ends in . or _ stands for all under it.

/// Those that architecture.cpp and settings.cpp read.
constexpr std::string_view kHonouredKeys[] = {
    "attention.causal",
    "attention.head_count",
    "attention.head_count_kv",
    "attention.key_length",
    "attention.layer_norm_rms_epsilon",
    "attention.value_length",
    "block_count",
    "context_length",
    "embedding_length",
    "feed_forward_length",
    "nextn_predict_layers",
    "rope.dimension_count",
    "rope.freq_base",
    "rope.scale_linear",
    "rope.scaling.factor",
    "rope.scaling.original_context_length",
    "rope.scaling.type",
    "rope.scaling.yarn_attn_factor",
    "rope.scaling.yarn_beta_fast",
    "rope.scaling.yarn_beta_slow",
    "rope.scaling.yarn_truncate",
    "ssm.conv_kernel",
    "ssm.group_count",
    "ssm.state_size",
    "ssm.time_step_rank",
    "ssm.v_head_reordered",
};

constexpr std::string_view kKeysOfExperts[] = {"expert_count", "expert_feed_forward_length",
                                               "expert_shared_feed_forward_length",
                                               "expert_used_count"};

constexpr std::string_view kKeysOfFactors[] = {"attention.scale", "embedding_scale", "logit_scale",
                                               "residual_scale"};

constexpr std::string_view kKeysOfStreams[] = {"attention.compress_ratios",
                                               "attention.indexer.head_count",
                                               "attention.indexer.key_length",
                                               "attention.indexer.top_k",
                                               "embedding_length_per_layer_input",
                                               "hyper_connection.count",
                                               "hyper_connection.low_rank",
                                               "ple.conv_kernel",
                                               "ple.eos_token_id",
                                               "ple.head_offsets",
                                               "ple.head_vocab_sizes",
                                               "ple.heads_per_ngram",
                                               "ple.layer_multipliers",
                                               "ple.layers",
                                               "ple.ngram_size"};

constexpr std::string_view kHarmlessKeys[] = {
    // The tensors and their shapes say the same.
    "attention.recurrent_layers", "full_attention_interval", "ssm.inner_size", "vocab_size",
    // They matter only for images. In text, all of a token's rotary positions are equal.
    "image_token_id", "mrope_sections", "ple.image_token_id", "rope.dimension_sections",
    "rope.mrope_interleaved", "rope.mrope_section", "video_token_id", "vision.", "vision_",
    // They matter only with a sliding window or a layer norm.
    "attention.layer_norm_epsilon", "attention.sliding_window_pattern", "rope.freq_base_swa",
    // They describe the model, or what others do with its results.
    "classifier.output_labels", "decision.", "pooling_type", "rope.scaling.finetuned",
    "tensor_data_layout",
    // Old converters wrote it for Qwen2, whose layers never read it.
    "use_parallel_residual"};

/// A feature that is not built, and the value of its key that turns it off.
struct UnbuiltFeature {
  std::string_view key;
  double off;
  std::string_view name;
};

constexpr UnbuiltFeature kUnbuiltFeatures[] = {
    {"attention.sliding_window", 0, "sliding windows"},
    {"attention.max_alibi_bias", 0, "ALiBi biases"},
    {"attention.clamp_kqv", 0, "clamped projections"},
    {"attn_logit_softcapping", 0, "capped logits"},
    {"final_logit_softcapping", 0, "capped logits"},
    {"rope.scaling.attn_factor", 1, "factors other than 1"},
    {"rope.scaling.yarn_ext_factor", 1, "factors other than 1"},
};

constexpr UnbuiltFeature kUnbuiltWithExperts[] = {
    {"expert_gating_func", 1, "routers without a softmax"},
    {"expert_group_count", 1, "groups of experts"},
    {"expert_group_used_count", 1, "groups of experts"},
    {"expert_weights_scale", 1, "factors other than 1"},
};

constexpr UnbuiltFeature kUnbuiltWithoutExperts[] = {
    {"expert_count", 0, "mixtures of experts of this architecture"}};

const UnbuiltFeature* find_feature(const GgufTraits& traits, std::string_view key) {
  using List = std::span<const UnbuiltFeature>;
  for (const List list : {List(kUnbuiltFeatures), traits.has_experts ? List(kUnbuiltWithExperts)
                                                                     : kUnbuiltWithoutExperts}) {
    const auto found = std::ranges::find(list, key, &UnbuiltFeature::key);
    if (found != list.end()) return &*found;
  }
  return nullptr;
}

bool is_among(std::span<const std::string_view> list, std::string_view key) {
  return std::ranges::any_of(list, [&](std::string_view entry) {
    return entry.ends_with('.') || entry.ends_with('_') ? key.starts_with(entry) : key == entry;
  });
}

bool is_known(const GgufTraits& traits, std::string_view key) {
  return is_among(kHonouredKeys, key) || is_among(kHarmlessKeys, key) ||
         (traits.has_experts ? is_among(kKeysOfExperts, key) : key.starts_with("expert_")) ||
         (traits.has_factors && is_among(kKeysOfFactors, key)) ||
         (traits.has_streams && is_among(kKeysOfStreams, key));
}

}  // namespace

void check_keys(const Gguf& file, const GgufTraits& traits, GgufFaults& faults) {
  const JsonFields fields = file.fields();
  const std::string start = text("{}.", traits.name);
  for (const std::string& key : fields.names()) {
    if (key.starts_with("prism."))
      faults.add_key(key, "weights with a transform folded into them are not supported");
    if (!key.starts_with(start)) continue;
    const std::string_view rest = std::string_view(key).substr(start.size());
    if (const UnbuiltFeature* feature = find_feature(traits, rest)) {
      faults.note([&] {
        if (*fields.find(key) != feature->off)
          fields.refuse(key, text("{} are not supported", feature->name));
      });
    } else if (!is_known(traits, rest)) {
      faults.add_key(key, "it is unknown, and may change the arithmetic");
    }
  }
}

}  // namespace reprise
