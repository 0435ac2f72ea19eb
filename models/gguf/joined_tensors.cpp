#include "models/gguf/joined_tensors.h"

#include <algorithm>

#include "kernels/gdn_scan/gdn_shape.h"
#include "kernels/support/format.h"
#include "runtime/weights/row_ranges.h"

namespace reprise {
namespace {

struct JoinedPart {
  std::string_view stem;
  int64_t rows;
};

/// In the order of their rows. Empty for a tensor that is not joined.
std::vector<JoinedPart> joined_parts(const GgufArchitecture& model, std::string_view stem,
                                     bool is_linear) {
  if (model.traits.has_streams && stem == "hc_attn_down_inject")
    return {{"hc_attn_down", model.stream_rank}, {"hc_attn_inject", model.streams}};
  if (model.traits.has_streams && stem == "hc_ffn_down_inject")
    return {{"hc_ffn_down", model.stream_rank}, {"hc_ffn_inject", model.streams}};
  if (is_linear) {
    const int64_t values = int64_t{model.value_heads} * kGdnHead;
    if (stem == "attn_qkv_gate")
      return {{"attn_qkv", int64_t{2} * model.key_heads * kGdnHead + values},
              {"attn_gate", values}};
    if (stem == "ssm_beta_alpha")
      return {{"ssm_beta", model.value_heads}, {"ssm_alpha", model.value_heads}};
  } else if (stem == "attn_qkv") {
    const int64_t size = model.head_size;
    return {{"attn_q", size * model.query_heads * (model.traits.has_output_gate ? 2 : 1)},
            {"attn_k", size * model.kv_heads},
            {"attn_v", size * model.kv_heads}};
  }
  return {};
}

}  // namespace

bool is_linear_layer(const GgufArchitecture& model, const StoredTensors& tensors,
                     std::string_view start) {
  const std::string of_scan = text("{}ssm_", start);
  const auto next = tensors.lower_bound(of_scan);
  return model.traits.has_linear_layers && next != tensors.end() &&
         next->first.starts_with(of_scan);
}

StoredTensors split_joined_tensors(const GgufArchitecture& model, const StoredTensors& tensors,
                                   GgufFaults& faults) {
  StoredTensors split;
  for (const auto& [name, tensor] : tensors) {
    // A name is a start, a stem and an ending, as in "blk.3.", "attn_qkv" and ".weight".
    const std::string_view bare = std::string_view(name).substr(0, name.rfind('.'));
    const std::string_view start = bare.substr(0, bare.rfind('.') + 1);
    const std::vector<JoinedPart> parts =
        joined_parts(model, bare.substr(start.size()), is_linear_layer(model, tensors, start));
    if (parts.empty()) {
      split.insert_or_assign(name, tensor).first->second.recipe.source = name;
      continue;
    }
    RowRange range{name};
    for (const auto& [stem, rows] : parts) {
      range = {name, range.end, range.end + rows};
      const std::string own = text("{}{}{}", start, stem, name.substr(bare.size()));
      if (tensors.contains(own)) faults.add_tensor(own, "a joined tensor has its rows too");
      if (std::optional<StoredTensor> part = range.cut_from(tensor)) split[own] = std::move(*part);
    }
    if (range.end != tensor.shape[0]) {
      faults.add_tensor(name, text("it has {} rows, and the projections that it joins have {}",
                                   grouped(tensor.shape[0]), grouped(range.end)));
    }
  }
  return split;
}

}  // namespace reprise
