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

}  // namespace reprise
