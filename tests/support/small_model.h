#pragma once

#include "kernels/kv/kv_format.h"
#include "runtime/program/program.h"

namespace reprise {

inline constexpr int32_t kSmallVocabulary = 203;

/// Every layer whose number is a multiple of the interval is attention; the others are linear.
std::string small_model_config(int32_t layers = 2, int32_t attention_interval = 2);

/// Gated DeltaNet and attention layers in turn, with random weights.
Program compile_small_model(int32_t layers = 2, KvFormat kv = {}, bool drafter = false);
/// Two attention layers, so that all of its state is paged.
Program compile_small_attention_model();
/// Two attention layers, each with 2 of 4 experts, and with scaled outputs.
Program compile_small_mixture();
/// Qwen4's kind, with n-grams, 8 experts in each layer, and two sparse layers that pick 16 keys.
Program compile_small_sparse_model(KvFormat kv = {}, bool drafter = false);
/// The small hybrid with a vision tower of one block, which also takes adapters.
Program compile_small_seeing_model();

}  // namespace reprise
