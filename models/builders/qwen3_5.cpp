// Qwen3-Next, and Qwen3.5 to Qwen4: Gated DeltaNet layers, with gated attention in every few.

#include <algorithm>
#include <numeric>

#include "kernels/step/step_plan.h"
#include "kernels/support/format.h"
#include "models/builders/decoder.h"

namespace reprise {
namespace {

using mlir::Value;

/// How one of these architectures departs from Qwen3.5.
struct HybridStyle {
  std::optional<ExpertStyle> experts;
  bool joins_projections = false;
  /// See DecoderStyle.
  bool has_streams = false;
};

bool has_sigmoid_gate(const JsonFields& config, const HybridStyle& style) {
  return style.has_streams && config.string("output_gate_type", "") == "sigmoid";
}

void expect_supported(const Config& config, const HybridStyle& style) {
  const auto fixed = [&](const char* name, int64_t supported) {
    config.faults.note([&] {
      if (config.text.integer(name, 1, INT32_MAX, supported) != supported)
        config.text.refuse(name, text("only {} is supported", supported));
    });
  };
  fixed("linear_key_head_dim", ir::kGdnHeadSize);
  fixed("linear_value_head_dim", ir::kGdnHeadSize);
  fixed("linear_conv_kernel_dim", ir::kGdnConvTaps);
  config.faults.note([&] {
    if (!has_sigmoid_gate(config.text, style)) expect_silu(config.text, "output_gate_type");
  });
  config.expect_flag("attn_output_gate", true, "only gated attention is supported");
}

struct LinearHeads {
  explicit LinearHeads(const JsonFields& config)
      : keys(read_heads(config, "linear_num_key_heads")),
        values(read_heads(config, "linear_num_value_heads", keys, "linear_num_key_heads")) {}

  int32_t keys;
  int32_t values;
};

// For each layer, whether it is an attention layer.
std::vector<bool> read_attention_layers(const JsonFields& config, const HybridStyle& style,
                                        int32_t layers) {
  std::vector<bool> attends;
  if (!config.has("layer_types")) {
    const int64_t interval = config.integer("full_attention_interval", 1, INT32_MAX, 4);
    for (int32_t layer = 1; layer <= layers; ++layer) attends.push_back(layer % interval == 0);
    return attends;
  }
  for (const std::string& type : config.strings("layer_types")) {
    const bool is_attention =
        type == "full_attention" || (style.has_streams && type == "qwen_sparse_attention");
    if (!is_attention && type != "linear_attention") {
      config.refuse("layer_types", "only full_attention and linear_attention are supported");
    }
    attends.push_back(is_attention);
  }
  if (std::ssize(attends) != layers) {
    config.refuse("num_hidden_layers", text("layer_types has {} entries", attends.size()));
  }
  return attends;
}

// Fine-tunes often drop the layer and keep the config, so a checkpoint's tensors decide.
bool has_mtp(const JsonFields& config, const ModelBuilder& builder,
             const std::vector<bool>& attends) {
  const int32_t heads = read_heads(config, "num_attention_heads");
  const int64_t group = heads / config.integer("num_key_value_heads", 1, heads, heads);
  // A program of such a shape cannot hold a drafter.
  if (!std::ranges::any_of(attends, std::identity()) ||
      std::ranges::all_of(attends, std::identity()) || group > kSplitQueryRows)
    return false;
  if (!builder.has_checkpoint())
    return config.integer("mtp_num_hidden_layers", 0, INT32_MAX, 0) > 0;
  if (builder.stored("mtp.fc.weight") == nullptr &&
      builder.stored("mtp.fc_hidden.weight") == nullptr)
    return false;
  if (config.flag("mtp_use_dedicated_embeddings"))
    config.refuse("mtp_use_dedicated_embeddings",
                  "only shared ones are supported; use ‹drafter› lookup");
  return true;
}

/// Qwen3-Next joins projections in one tensor, which has the rows of each for one key head, and
/// then for the next. Returns those parts; `runs` are their rows for one key head.
std::vector<Value> parts_by_key_head(ModelBuilder& builder, const std::string& name, Value x,
                                     int32_t key_heads, std::initializer_list<int32_t> runs) {
  const int32_t stride = std::reduce(runs.begin(), runs.end());
  const int32_t hidden = ModelBuilder::width_of(x);
  const Value all =
      builder.tensor(name + ".weight", {int64_t{key_heads} * stride, hidden}, for_product(hidden));
  std::vector<Value> parts;
  int32_t first = 0;
  for (const int32_t run : runs)
    parts.push_back(builder.take_rows(all, std::exchange(first, first + run), run, stride));
  return parts;
}

Value gated_delta_net(const JsonFields& config, Decoder& decoder, ModelBuilder& builder,
                      const std::string& prefix, Value x, const HybridStyle& style) {
  const bool joins_projections = style.joins_projections;
  const auto [key_heads, heads] = LinearHeads(config);
  const int32_t head_size = ir::kGdnHeadSize;
  const int32_t qkv_width = (2 * key_heads + heads) * head_size;
  const int32_t members = heads / key_heads;
  const auto product = [&](mlir::ValueRange parts) {
    return builder.linear(x, builder.matrix(parts));
  };
  Value qkv;
  Value z;
  // llama.cpp's converter takes this one apart.
  if (joins_projections && !builder.has_tensor(prefix + "in_proj_qkv.weight")) {
    const std::vector<Value> parts =
        parts_by_key_head(builder, prefix + "in_proj_qkvz", x, key_heads,
                          {head_size, head_size, members * head_size, members * head_size});
    qkv = product(mlir::ValueRange(parts).drop_back());
    z = product(parts.back());
  } else {
    qkv = decoder.project(prefix + "in_proj_qkv", x, qkv_width);
    z = decoder.project(prefix + "in_proj_z", x, heads * head_size);
  }
  const std::vector<Value> b_and_a =
      joins_projections
          ? parts_by_key_head(builder, prefix + "in_proj_ba", x, key_heads, {members, members})
          : std::vector<Value>();
  const Value a =
      joins_projections ? product(b_and_a[1]) : decoder.project(prefix + "in_proj_a", x, heads);
  const Value b =
      joins_projections ? product(b_and_a[0]) : decoder.project(prefix + "in_proj_b", x, heads);

  const Value taps = builder.vector(
      builder.tensor(prefix + "conv1d.weight", {qkv_width, 1, ir::kGdnConvTaps}, {-0.8F, 0.8F}));
  const Value history = builder.state<ir::ConvHistoryType>(key_heads, heads);
  auto conv = builder.make<ir::GdnConvOp>(qkv.getType(), history.getType(), qkv, taps, history);
  builder.keep(conv.getNewHistory());

  // Random heads remember from a few tokens to thousands, so that a lost state shows.
  const Value a_log = builder.vector(builder.tensor(prefix + "A_log", {heads}, {-8, -1}));
  const Value dt_bias = builder.vector(builder.tensor(prefix + "dt_bias", {heads}, {-1, 1}));
  const Value state = builder.state<ir::ScanStateType>(key_heads, heads);
  auto scan = builder.make<ir::GdnScanOp>(z.getType(), state.getType(), conv.getY(), a, b, a_log,
                                          dt_bias, state);
  builder.keep(scan.getNewState());

  const Value gain = decoder.norm_weight(prefix + "norm", head_size, 0);
  const Value y =
      has_sigmoid_gate(config, style)
          ? builder.like_first<ir::SigmoidGateOp>(
                builder.like_first<ir::HeadNormOp>(scan.getY(), gain, 0.0F, decoder.epsilon()), z)
          : builder.like_first<ir::GatedNormOp>(scan.getY(), z, gain, decoder.epsilon());
  return decoder.project(prefix + "out_proj", y, ModelBuilder::width_of(x));
}

void build_hybrid(const Config& config, ModelBuilder& builder, const HybridStyle& style) {
  expect_supported(config, style);
  const bool bias = config.text.flag("attention_bias");
  Decoder decoder(config,
                  {.norm_offset = 1,
                   .has_head_norms = true,
                   .has_output_gate = true,
                   .has_qkv_bias = bias,
                   .has_output_bias = bias,
                   .head_size = 256,
                   .rotated_share = 0.25,
                   .experts = style.experts,
                   .has_streams = style.has_streams},
                  builder);
  std::vector<bool> attends;
  if (decoder.layers() > 0)
    config.faults.note(
        [&] { attends = read_attention_layers(config.text, style, decoder.layers()); });
  if (!std::ranges::all_of(attends, std::identity()))
    config.faults.note([&] { return LinearHeads(config.text); });
  decoder.build(
      [&](int32_t layer, const std::string& prefix, Value x) {
        if (attends[layer]) return decoder.attention(prefix + "self_attn.", x);
        return gated_delta_net(config.text, decoder, builder, prefix + "linear_attn.", x, style);
      },
      builder.wants_drafter && has_mtp(config.text, builder, attends));
}

}  // namespace

void build_qwen3_next(const Config& config, ModelBuilder& builder) {
  build_hybrid(config, builder,
               {.experts = ExpertStyle{.has_shared_expert = true, .normalises = true},
                .joins_projections = true});
}

void build_qwen3_5(const Config& config, ModelBuilder& builder) {
  build_hybrid(config, builder, {});
}

void build_qwen3_5_moe(const Config& config, ModelBuilder& builder) {
  build_hybrid(config, builder, {.experts = ExpertStyle{.has_shared_expert = true}});
}

void build_qwen4(const Config& config, ModelBuilder& builder) {
  build_hybrid(
      config, builder,
      {.experts = ExpertStyle{.has_shared_expert = true, .normalises = true}, .has_streams = true});
}

}  // namespace reprise
