#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/weights/gguf.h"

namespace reprise {

/// How the GGUF files of one architecture differ from those of the others.
struct GgufTraits {
  /// The file's `general.architecture`.
  std::string_view name;
  /// The `model_type` of the checkpoints that such files are converted from.
  std::string_view model_type;

  // The tensors that it may have, besides those that all architectures have.
  bool has_output_bias = false;
  bool has_head_norms = false;
  bool has_ffn_norm = false;
  bool has_post_attention_norm = false;
  bool has_linear_layers = false;
  /// In a linear layer, b and a are one tensor. So may qkv and z be.
  bool joins_by_key_head = false;
  bool has_experts = false;
  bool has_shared_expert = false;
  /// Those of Qwen4's residual streams, indexers and n-grams, in place of the layers' norms.
  bool has_streams = false;

  /// The rows of a query head are followed by as many of its gate.
  bool has_output_gate = false;
  /// The metadata has Granite's four factors.
  bool has_factors = false;

  // What llama.cpp's converter does to them.
  bool adds_one_to_norms = false;
  bool interleaves_rotated_heads = false;
};

/// Returns null if the file names no architecture that is built.
const GgufTraits* find_gguf_traits(const Gguf& file);
/// Refuses by name an architecture that is not built.
GgufTraits gguf_traits(const Gguf& file);

/// What a GGUF file's metadata says about the arrangement of its tensors.
struct GgufArchitecture {
  explicit GgufArchitecture(const Gguf& file);
  /// For a file without sizes, such as an adapter's. The caller sets those that it needs.
  explicit GgufArchitecture(const GgufTraits& known)
      : traits(known), spreads_value_heads(!known.joins_by_key_head) {}

  /// The metadata's key for `rest`, which starts with the architecture's name.
  std::string key(std::string_view rest) const {
    return std::string(traits.name).append(".").append(rest);
  }

  GgufTraits traits;
  /// The layers without the MTP layers, which the file numbers on from there.
  int32_t layers = 0;
  int32_t mtp_layers = 0;
  int32_t query_heads = 0;
  int32_t kv_heads = 0;
  int32_t head_size = 0;
  int32_t experts = 0;
  /// The residual streams, and the rank of the gates by which a block reads them.
  int32_t streams = 0;
  int32_t stream_rank = 0;
  /// The layer with n-gram embeddings, or -1.
  int32_t ngram_layer = -1;
  /// The heads of the linear layers, if there are any.
  int32_t key_heads = 1;
  int32_t value_heads = 1;
  /// Whether the file has the first value head of every key head, then every second, and so on.
  bool spreads_value_heads = true;
};

}  // namespace reprise
