#include "runtime/weights/gguf_tensors.h"

#include <algorithm>
#include <charconv>

#include "kernels/gdn_scan/gdn_shape.h"
#include "kernels/support/format.h"
#include "runtime/program/limits.h"

namespace reprise {
namespace {

/// What the converter does to a tensor.
enum class Change : uint8_t {
  kNone,
  /// A hybrid's gets 1 added.
  kNorm,
  /// In a Llama, the two halves of each head are interleaved.
  kRotated,
  // In the others, the value heads of each key head are spread out. They are named after what a
  // value head has.
  kOneRow,
  kDecay,
  kRows,
  kRowsAfterKeys,
  kTaps,
  kColumns,
};

struct Renaming {
  std::string_view stored;
  std::string_view name;
  Change change = Change::kNone;
  /// The architectures that have it, if not all do.
  std::string_view only_in;
};

constexpr Renaming kOutsideLayers[] = {
    {"token_embd.weight", "model.embed_tokens.weight"},
    {"output_norm.weight", "model.norm.weight", Change::kNorm},
    {"output.weight", "lm_head.weight"},
    {kRopeDivisors, kRopeDivisors},
};

constexpr Renaming kInLayers[] = {
    {"attn_norm.weight", "input_layernorm.weight", Change::kNorm},
    {"attn_q.weight", "self_attn.q_proj.weight", Change::kRotated},
    {"attn_q.bias", "self_attn.q_proj.bias", Change::kRotated},
    {"attn_k.weight", "self_attn.k_proj.weight", Change::kRotated},
    {"attn_k.bias", "self_attn.k_proj.bias", Change::kRotated},
    {"attn_v.weight", "self_attn.v_proj.weight"},
    {"attn_v.bias", "self_attn.v_proj.bias"},
    {"attn_output.weight", "self_attn.o_proj.weight"},
    {"attn_output.bias", "self_attn.o_proj.bias", Change::kNone, "llama qwen3 qwen35 "},
    {"attn_q_norm.weight", "self_attn.q_norm.weight", Change::kNorm, "qwen3 qwen35 "},
    {"attn_k_norm.weight", "self_attn.k_norm.weight", Change::kNorm, "qwen3 qwen35 "},
    {"ffn_norm.weight", "post_attention_layernorm.weight", Change::kNorm, "llama qwen2 qwen3 "},
    {"post_attention_norm.weight", "post_attention_layernorm.weight", Change::kNorm, "qwen35 "},
    {"ffn_gate.weight", "mlp.gate_proj.weight"},
    {"ffn_up.weight", "mlp.up_proj.weight"},
    {"ffn_down.weight", "mlp.down_proj.weight"},
    {"attn_qkv.weight", "linear_attn.in_proj_qkv.weight", Change::kRowsAfterKeys, "qwen35 "},
    {"attn_gate.weight", "linear_attn.in_proj_z.weight", Change::kRows, "qwen35 "},
    {"ssm_alpha.weight", "linear_attn.in_proj_a.weight", Change::kOneRow, "qwen35 "},
    {"ssm_beta.weight", "linear_attn.in_proj_b.weight", Change::kOneRow, "qwen35 "},
    {"ssm_conv1d.weight", "linear_attn.conv1d.weight", Change::kTaps, "qwen35 "},
    {"ssm_a", "linear_attn.A_log", Change::kDecay, "qwen35 "},
    {"ssm_dt.bias", "linear_attn.dt_bias", Change::kOneRow, "qwen35 "},
    {"ssm_norm.weight", "linear_attn.norm.weight", Change::kNone, "qwen35 "},
    {"ssm_out.weight", "linear_attn.out_proj.weight", Change::kColumns, "qwen35 "},
};

/// The file keeps these in the first MTP layer.
constexpr Renaming kAroundMtpLayers[] = {
    {"nextn.eh_proj.weight", "mtp.fc.weight"},
    {"nextn.enorm.weight", "mtp.pre_fc_norm_embedding.weight", Change::kNorm},
    {"nextn.hnorm.weight", "mtp.pre_fc_norm_hidden.weight", Change::kNorm},
    {"nextn.shared_head_norm.weight", "mtp.norm.weight", Change::kNorm},
};

/// Some files give the MTP layer an embedding and a head of its own. It takes the model's instead,
/// which can cost a draft but cannot change a token.
bool is_drafters_copy(const GgufArchitecture& model, std::string_view stored) {
  const std::string start = text("blk.{}.nextn.", model.layers);
  return model.mtp_layers > 0 &&
         (stored == start + "embed_tokens.weight" || stored == start + "shared_head_head.weight");
}

const Renaming* find(std::span<const Renaming> table, const GgufArchitecture& model,
                     std::string_view stored) {
  const auto found = std::ranges::find(table, stored, &Renaming::stored);
  if (found == table.end()) return nullptr;
  const bool applies =
      found->only_in.empty() || found->only_in.find(model.name + ' ') != std::string_view::npos;
  return applies ? &*found : nullptr;
}

std::pair<std::string, Change> renamed(const GgufArchitecture& model, std::string_view stored) {
  if (const Renaming* found = find(kOutsideLayers, model, stored))
    return {std::string(found->name), found->change};
  constexpr std::string_view kStart = "blk.";
  int32_t layer = -1;
  if (stored.starts_with(kStart))
    std::from_chars(stored.data() + kStart.size(), stored.data() + stored.size(), layer);
  if (const std::string start = text("blk.{}.", layer); layer >= 0 && stored.starts_with(start)) {
    if (layer >= model.layers + model.mtp_layers)
      fail("{} is {}", model.key("block_count"), model.layers + model.mtp_layers);
    stored.remove_prefix(start.size());
    if (const Renaming* found = find(kInLayers, model, stored)) {
      return {layer < model.layers ? text("model.layers.{}.{}", layer, found->name)
                                   : text("mtp.layers.{}.{}", layer - model.layers, found->name),
              found->change};
    }
    if (const Renaming* found = find(kAroundMtpLayers, model, stored);
        found != nullptr && layer == model.layers) {
      return {std::string(found->name), found->change};
    }
  }
  fail("the architecture {} has no such tensor", model.name);
}

/// `order`, if it covers exactly the `count` rows or columns.
Interleave covering(Interleave order, int64_t count, const StoredTensor& tensor) {
  if (count != order.first + int64_t{order.run} * order.groups * order.members) {
    fail("it has the shape {}, which does not fit {} key heads and {} value heads",
         shape_text(tensor.shape), order.groups, order.groups * order.members);
  }
  return order;
}

void expect_decays(const StoredTensor& tensor) {
  if (tensor.shape.size() != 1)
    fail("it has the shape {}, not a vector's", shape_text(tensor.shape));
  std::vector<float> values(tensor.shape[0]);
  read_floats(tensor, 0, values);
  for (const float value : values) {
    if (!(value <= 0)) fail("it holds {}; a decay's rate must not be above 0", value);
  }
}

void undo(Change change, const GgufArchitecture& model, StoredTensor& tensor) {
  const auto heads = [&](int32_t first, int32_t run, int64_t count) {
    return covering({first, run, model.key_heads, model.value_heads / model.key_heads}, count,
                    tensor);
  };
  const int64_t rows = tensor.shape[0];
  switch (change) {
    case Change::kNone:
      break;
    case Change::kNorm:
      if (model.is_hybrid()) tensor.stored_as = StoredAs::kPlusOne;
      break;
    case Change::kRotated:
      if (model.name != "llama") break;
      if (model.head_size % 2 != 0 || rows % model.head_size != 0)
        fail("its {} rows are no whole heads of {}", grouped(rows), model.head_size);
      tensor.row_order = {.groups = 2, .members = model.head_size / 2};
      break;
    case Change::kDecay:
      expect_decays(tensor);
      tensor.stored_as = StoredAs::kNegatedExponential;
      [[fallthrough]];
    case Change::kOneRow:
      tensor.row_order = heads(0, 1, rows);
      break;
    case Change::kRows:
      tensor.row_order = heads(0, kGdnHead, rows);
      break;
    case Change::kTaps:
      tensor.shape.insert(tensor.shape.begin() + 1, 1);
      [[fallthrough]];
    case Change::kRowsAfterKeys:
      tensor.row_order = heads(2 * model.key_heads * kGdnHead, kGdnHead, rows);
      break;
    case Change::kColumns:
      tensor.column_order = heads(0, kGdnHead, tensor.columns());
      break;
  }
}

}  // namespace

GgufArchitecture::GgufArchitecture(const Gguf& file)
    : name(file.fields().string("general.architecture")) {
  namespace limits = program_limits;
  const JsonFields fields = file.fields();
  if (name != "llama" && name != "qwen2" && name != "qwen3" && name != "qwen35")
    fields.refuse("general.architecture", "the supported ones are llama, qwen2, qwen3 and qwen35");
  if (fields.integer(key("expert_count"), 0, INT32_MAX, 0) != 0)
    fields.refuse(key("expert_count"), "mixtures of experts are not supported");
  const auto count = [&](std::string_view rest, int64_t least, int64_t most,
                         std::optional<int64_t> fallback = {}) {
    return static_cast<int32_t>(fields.integer(key(rest), least, most, fallback));
  };
  const int32_t blocks = count("block_count", 1, limits::kLayers);
  mtp_layers = count("nextn_predict_layers", 0, blocks - 1, 0);
  layers = blocks - mtp_layers;
  query_heads = count("attention.head_count", 1, limits::kHeads);
  head_size = count("attention.key_length", 1, limits::kExtent,
                    count("embedding_length", query_heads, limits::kExtent) / query_heads);
  if (!is_hybrid()) return;
  if (count("ssm.state_size", 1, INT32_MAX) != kGdnHead)
    fields.refuse(key("ssm.state_size"), text("only {} is supported", kGdnHead));
  key_heads = count("ssm.group_count", 1, limits::kHeads);
  value_heads = count("ssm.time_step_rank", 1, limits::kHeads);
  if (value_heads % key_heads != 0) {
    fields.refuse(key("ssm.time_step_rank"),
                  text("it must be a multiple of {}, {}", key("ssm.group_count"), key_heads));
  }
}

Gguf::Tensors as_checkpoint(const Gguf& file, const Gguf::Tensors& tensors) {
  const GgufArchitecture model(file);
  Gguf::Tensors all;
  for (const auto& entry : tensors) {
    if (is_drafters_copy(model, entry.first)) continue;
    within(text("{}: tensor {}", file.origin(), printable(entry.first)), [&] {
      const auto [name, change] = renamed(model, entry.first);
      undo(change, model, all[name] = entry.second);
    });
  }
  return all;
}

}  // namespace reprise
