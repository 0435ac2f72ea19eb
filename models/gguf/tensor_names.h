#pragma once

// What a GGUF file calls each of a model's tensors, and what its converter has done to it.

#include "models/gguf/recipes.h"

namespace reprise::gguf_names {

/// What llama.cpp's converter does to a tensor.
enum class Change : uint8_t {
  kNone,
  /// A norm's weight, to which 1 is added if the architecture `adds_one_to_norms`.
  kNorm,
  /// Queries or keys, whose heads have their two halves interleaved if the architecture
  /// `interleaves_rotated_heads`.
  kRotated,
  /// A matrix of one row, which is stored as a vector.
  kSingleRow,
  /// A conv's taps, which are stored without their middle dimension.
  kPlainTaps,
  /// The matrices of all experts, one after another.
  kStack,

  // In the tensors of a linear layer, the value heads of each key head are spread out.
  /// Each value head has one row.
  kOneRow,
  /// Each value head has one element, which is stored as −exp(x).
  kDecay,
  /// Each value head has a head's worth of rows.
  kRows,
  /// The rows of the queries and keys, which stay in place, come before those of the value heads.
  kRowsAfterKeys,
  /// The conv's taps: ordered like kRowsAfterKeys, and stored without their middle dimension.
  kTaps,
  /// Each value head has a head's worth of columns.
  kColumns,
};

struct Renaming {
  std::string_view stored;
  std::string_view name;
  Change change = Change::kNone;
  /// The trait of the architectures that have the tensor, or null if all do.
  bool GgufTraits::* only_if = nullptr;
};

inline constexpr Renaming kEmbedding[] = {{"token_embd.weight", "model.embed_tokens.weight"}};

inline constexpr Renaming kFinalNorm[] = {
    {"output_norm.weight", "model.norm.weight", Change::kNorm}};

inline constexpr Renaming kOptionalOutsideLayers[] = {
    {"output.weight", "lm_head.weight"},
    {"cls.output.weight", "score.weight"},
    {kRopeDivisors, kRopeDivisors},
};

inline constexpr Renaming kLayerNorms[] = {
    {"attn_norm.weight", "input_layernorm.weight", Change::kNorm},
    {"ffn_norm.weight", "post_attention_layernorm.weight", Change::kNorm,
     &GgufTraits::has_ffn_norm},
    {"post_attention_norm.weight", "post_attention_layernorm.weight", Change::kNorm,
     &GgufTraits::has_post_attention_norm},
};

inline constexpr Renaming kInDenseLayers[] = {
    {"ffn_gate.weight", "mlp.gate_proj.weight"},
    {"ffn_up.weight", "mlp.up_proj.weight"},
    {"ffn_down.weight", "mlp.down_proj.weight"},
};

inline constexpr Renaming kInMixtures[] = {
    {"ffn_gate_inp.weight", "mlp.gate.weight"},
    {"ffn_down_exps.weight", "mlp.experts.down_proj", Change::kStack},
};

inline constexpr Renaming kJoinedExperts[] = {
    {"ffn_gate_up_exps.weight", "mlp.experts.gate_up_proj", Change::kStack}};

inline constexpr Renaming kGatesAndUpsOfExperts[] = {
    {"ffn_gate_exps.weight", "mlp.experts.gate_proj", Change::kStack},
    {"ffn_up_exps.weight", "mlp.experts.up_proj", Change::kStack},
};

inline constexpr Renaming kSharedExpert[] = {
    {"ffn_gate_inp_shexp.weight", "mlp.shared_expert_gate.weight", Change::kSingleRow},
    {"ffn_gate_shexp.weight", "mlp.shared_expert.gate_proj.weight"},
    {"ffn_up_shexp.weight", "mlp.shared_expert.up_proj.weight"},
    {"ffn_down_shexp.weight", "mlp.shared_expert.down_proj.weight"},
};

inline constexpr Renaming kInAttentionLayers[] = {
    {"attn_q.weight", "self_attn.q_proj.weight", Change::kRotated},
    {"attn_k.weight", "self_attn.k_proj.weight", Change::kRotated},
    {"attn_v.weight", "self_attn.v_proj.weight"},
    {"attn_output.weight", "self_attn.o_proj.weight"},
    {"attn_q_norm.weight", "self_attn.q_norm.weight", Change::kNorm, &GgufTraits::has_head_norms},
    {"attn_k_norm.weight", "self_attn.k_norm.weight", Change::kNorm, &GgufTraits::has_head_norms},
};

inline constexpr Renaming kAttentionBiases[] = {
    {"attn_q.bias", "self_attn.q_proj.bias", Change::kRotated},
    {"attn_k.bias", "self_attn.k_proj.bias", Change::kRotated},
    {"attn_v.bias", "self_attn.v_proj.bias"},
    {"attn_output.bias", "self_attn.o_proj.bias", Change::kNone, &GgufTraits::has_output_bias},
};

inline constexpr Renaming kQkvAndZ[] = {
    {"attn_qkv.weight", "linear_attn.in_proj_qkv.weight", Change::kRowsAfterKeys},
    {"attn_gate.weight", "linear_attn.in_proj_z.weight", Change::kRows},
};

inline constexpr Renaming kJoinedQkvAndZ[] = {{"ssm_in.weight", "linear_attn.in_proj_qkvz.weight"}};

inline constexpr Renaming kAAndB[] = {
    {"ssm_alpha.weight", "linear_attn.in_proj_a.weight", Change::kOneRow},
    {"ssm_beta.weight", "linear_attn.in_proj_b.weight", Change::kOneRow},
};

inline constexpr Renaming kJoinedAAndB[] = {{"ssm_ba.weight", "linear_attn.in_proj_ba.weight"}};

inline constexpr Renaming kInLinearLayers[] = {
    {"ssm_conv1d.weight", "linear_attn.conv1d.weight", Change::kTaps},
    {"ssm_a", "linear_attn.A_log", Change::kDecay},
    {"ssm_dt.bias", "linear_attn.dt_bias", Change::kOneRow},
    {"ssm_norm.weight", "linear_attn.norm.weight"},
    {"ssm_out.weight", "linear_attn.out_proj.weight", Change::kColumns},
};

inline constexpr Renaming kInOllamasLinearLayers[] = {
    {"ssm_dt", "linear_attn.dt_bias", Change::kOneRow}};

/// How a block, or the head, reads the residual streams.
inline constexpr Renaming kStreamMixer[] = {
    {"norm.weight", "hc_norm.weight", Change::kNorm},
    {"down.weight", "input_mix_weight_down.weight"},
    {"up.weight", "input_mix_weight_up.weight"},
};

inline constexpr Renaming kStreamGates[] = {{"inject.weight", "block_inject_weight.weight"}};

inline constexpr Renaming kIndexer[] = {
    {"indexer.q_proj.weight", "self_attn.indexer.q_proj.weight"},
    {"indexer.k_proj.weight", "self_attn.indexer.k_proj.weight"},
    {"indexer.q_norm.weight", "self_attn.indexer.q_layernorm.weight", Change::kNorm},
    {"indexer.k_norm.weight", "self_attn.indexer.k_layernorm.weight", Change::kNorm},
};

inline constexpr Renaming kNgrams[] = {
    {"key.weight", "key_proj.weight"},
    {"value.weight", "value_proj.weight"},
    {"norm_key.weight", "norm_key.weight", Change::kNorm},
    {"norm_query.weight", "norm_query.weight", Change::kNorm},
    {"norm_conv.weight", "norm_conv.weight", Change::kNorm},
    {"conv1d.weight", "conv1d.weight", Change::kPlainTaps},
};

inline constexpr Renaming kNgramTable[] = {
    {"per_layer_token_embd.weight", "ple_embedding.ngram_embedding.weight"}};

/// The file keeps the tensors around the MTP layers in the first of those.
inline constexpr Renaming kBeforeMtpLayers[] = {
    {"nextn.eh_proj.weight", kMtpInput},
    {"nextn.enorm.weight", "mtp.pre_fc_norm_embedding.weight", Change::kNorm},
    {"nextn.hnorm.weight", "mtp.pre_fc_norm_hidden.weight", Change::kNorm},
};

inline constexpr Renaming kAfterMtpLayers[] = {
    {"nextn.shared_head_norm.weight", "mtp.norm.weight", Change::kNorm},
};

/// Ollama's converter leaves the same tensors as they are, even the norms.
inline constexpr Renaming kAroundOllamasMtpLayers[] = {
    {"fc.weight", "fc.weight"},
    {"pre_fc_norm_embedding.weight", "pre_fc_norm_embedding.weight"},
    {"pre_fc_norm_hidden.weight", "pre_fc_norm_hidden.weight"},
    {"norm.weight", "norm.weight"},
};

}  // namespace reprise::gguf_names
