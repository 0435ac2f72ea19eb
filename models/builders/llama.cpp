// The attention-only family.

#include "models/builders/decoder.h"

namespace reprise {
namespace {

void build_attention_only(const Config& config, const DecoderStyle& style, ModelBuilder& builder) {
  config.expect_flag("use_sliding_window", false, "sliding windows are not supported");
  config.faults.note([&] {
    for (const std::string& type : config.text.strings("layer_types")) {
      if (type != "full_attention")
        config.text.refuse("layer_types", "only full_attention is supported");
    }
  });
  Decoder decoder(config, style, builder);
  decoder.build([&](int32_t, const std::string& prefix, mlir::Value x) {
    return decoder.attention(prefix + "self_attn.", x);
  });
}

DecoderStyle qwen3_style(const Config& config) {
  const bool bias = config.text.flag("attention_bias");
  return {.has_head_norms = true, .has_qkv_bias = bias, .has_output_bias = bias};
}

}  // namespace

void build_llama(const Config& config, ModelBuilder& builder) {
  const bool bias = config.text.flag("attention_bias");
  build_attention_only(config, {.has_qkv_bias = bias, .has_output_bias = bias}, builder);
}

void build_qwen2(const Config& config, ModelBuilder& builder) {
  build_attention_only(config, {.has_qkv_bias = true}, builder);
}

void build_qwen3(const Config& config, ModelBuilder& builder) {
  DecoderStyle style = qwen3_style(config);
  style.head_size = 128;
  build_attention_only(config, style, builder);
}

void build_qwen3_moe(const Config& config, ModelBuilder& builder) {
  DecoderStyle style = qwen3_style(config);
  style.experts = {.normalises = false};
  build_attention_only(config, style, builder);
}

void build_granitemoe(const Config& config, ModelBuilder& builder) {
  const auto factor = [&](const char* name) {
    float value = 1;
    config.faults.note([&] { value = static_cast<float>(config.text.number(name, 1e-9, 1e9, 1)); });
    return value;
  };
  const bool bias = config.text.flag("attention_bias");
  build_attention_only(config,
                       {.has_qkv_bias = bias,
                        .has_output_bias = bias,
                        .experts = ExpertStyle{.is_qwen = false},
                        .embedding_factor = factor("embedding_multiplier"),
                        .residual_factor = factor("residual_multiplier"),
                        .logit_factor = 1 / factor("logits_scaling"),
                        .score_factor = factor("attention_multiplier")},
                       builder);
}

}  // namespace reprise
