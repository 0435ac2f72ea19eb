#include "tests/support/small_model.h"

#include "compiler/compile.h"
#include "kernels/support/format.h"
#include "tests/support/scratch_folder.h"

namespace reprise {

std::string small_model_config(int32_t layers, int32_t attention_interval) {
  return text(R"({{
    "model_type": "qwen3_5_text", "vocab_size": 203, "hidden_size": 64, "intermediate_size": 72,
    "full_attention_interval": {}, "max_position_embeddings": 2048,
    "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 64,
    "linear_num_key_heads": 1, "linear_num_value_heads": 2, "mtp_num_hidden_layers": 1,
    "num_hidden_layers": {}}})",
              attention_interval, layers);
}

Program compile_small_model(int32_t layers, KvFormat kv, bool drafter) {
  const ScratchFolder folder;
  folder.write("config.json", small_model_config(layers));
  return compile({.folder = folder.path(), .random_weights = true, .kv = kv, .drafter = drafter});
}

Program compile_small_attention_model() {
  const ScratchFolder folder;
  folder.write("config.json", small_model_config(2, 1));
  return compile({.folder = folder.path(), .random_weights = true});
}

Program compile_small_mixture() {
  const ScratchFolder folder;
  folder.write("config.json", R"({
    "model_type": "granitemoe", "vocab_size": 203, "hidden_size": 64, "num_hidden_layers": 2,
    "max_position_embeddings": 2048, "num_attention_heads": 1, "num_local_experts": 4,
    "num_experts_per_tok": 2, "intermediate_size": 32, "residual_multiplier": 0.5})");
  return compile({.folder = folder.path(), .random_weights = true});
}

Program compile_small_sparse_model(KvFormat kv, bool drafter) {
  const ScratchFolder folder;
  folder.write("config.json", R"({
    "model_type": "qwen4_exp_text", "vocab_size": 203, "hidden_size": 64, "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "full_attention"],
    "max_position_embeddings": 2048, "num_attention_heads": 2, "num_key_value_heads": 1,
    "head_dim": 64, "linear_num_key_heads": 1, "linear_num_value_heads": 1,
    "num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 32,
    "shared_expert_intermediate_size": 32, "mtp_num_hidden_layers": 1, "hc_lowrank": 16,
    "output_gate_type": "sigmoid", "indexer_n_heads": 4, "indexer_head_dim": 32,
    "indexer_budget": 16, "indexer_compress_ratio": 4, "ple_layer_ids": [1], "heads_per_ngram": 2,
    "ngram_vocab_size_base": 100, "eos_token_id": 2,
    "random_encodings": {"experts.down_proj": "q4_0", "ngram_embedding": "q8_0"}})");
  return compile({.folder = folder.path(), .random_weights = true, .kv = kv, .drafter = drafter});
}

Program compile_small_seeing_model() {
  const ScratchFolder folder;
  folder.write("config.json", text(R"({{
    "model_type": "qwen3_5", "image_token_id": 200, "text_config": {},
    "vision_config": {{"depth": 1, "hidden_size": 32, "num_heads": 2, "intermediate_size": 40,
                      "out_hidden_size": 64, "num_position_embeddings": 25}}}})",
                                   small_model_config()));
  return compile(
      {.folder = folder.path(), .random_weights = true, .vision = true, .adapters = true});
}

}  // namespace reprise
