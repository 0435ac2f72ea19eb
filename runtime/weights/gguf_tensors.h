#pragma once

#include "runtime/weights/gguf.h"

namespace reprise {

/// What a GGUF file's metadata says about the arrangement of its tensors.
struct GgufArchitecture {
  /// Refuses by name an architecture that is not built.
  explicit GgufArchitecture(const Gguf& file);

  /// A key of the metadata that the architecture's name starts.
  std::string key(std::string_view rest) const { return name + "." + std::string(rest); }
  bool is_hybrid() const { return name == "qwen35"; }

  std::string name;
  /// Of the trunk. The file numbers its MTP layers on from there.
  int32_t layers = 0;
  int32_t mtp_layers = 0;
  int32_t query_heads = 0;
  int32_t head_size = 0;
  /// Of a hybrid's linear layers.
  int32_t key_heads = 1;
  int32_t value_heads = 1;
};

/// What each RoPE frequency is divided by, in a file that has no other form of Llama 3's scaling.
inline constexpr std::string_view kRopeDivisors = "rope_freqs.weight";

/// The file's `tensors` under their Hugging Face names, each with what undoes the changes of
/// llama.cpp's converter. Refuses a tensor that the architecture has no use for.
Gguf::Tensors as_checkpoint(const Gguf& file, const Gguf::Tensors& tensors);

}  // namespace reprise
