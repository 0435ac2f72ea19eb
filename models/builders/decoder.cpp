#include "models/builders/decoder.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include <nlohmann/json.hpp>

#include "kernels/norm/norm.h"
#include "kernels/support/format.h"
#include "runtime/program/limits.h"

namespace reprise {
namespace {

using mlir::Value;
namespace limits = program_limits;

int32_t read_count(const JsonFields& config, const char* name, int64_t most) {
  return static_cast<int32_t>(config.integer(name, 1, most));
}

int32_t read_kv_heads(const JsonFields& config, int32_t query_heads) {
  const char* const kName = "num_key_value_heads";
  if (!config.has(kName)) return query_heads;
  const int32_t heads = read_heads(config, kName);
  read_heads(config, "num_attention_heads", heads, kName);
  if (query_heads / heads > static_cast<int64_t>(limits::kQueryGroup)) {
    config.refuse(kName, text("at most {} query heads can share one", limits::kQueryGroup));
  }
  return heads;
}

int32_t read_head_size(const JsonFields& config, int32_t fallback) {
  const int64_t size = config.integer("head_dim", 1, limits::kExtent, fallback);
  if (size != 64 && size != 128 && size != 256) {
    config.refuse("head_dim", text("heads of 64, 128 and 256 are supported, not of {}", size));
  }
  return static_cast<int32_t>(size);
}

// A checkpoint that also holds a vision tower keeps its text weights one level down, and one that
// was saved without a head one level up.
std::string root_of(const ModelBuilder& builder) {
  for (const std::string root : {"model.language_model.", "model.", "language_model.", ""}) {
    if (builder.stored(root + "norm.weight") != nullptr ||
        builder.stored(root + "embed_tokens.weight") != nullptr)
      return root;
  }
  return "model.";
}

}  // namespace

RandomRange for_product(int32_t columns) {
  const float bound = std::sqrt(3 / static_cast<float>(columns));
  return {-bound, bound};
}

int32_t read_width(const JsonFields& config, const char* name, int64_t most) {
  const int32_t width = read_count(config, name, most);
  if (width % 8 != 0) config.refuse(name, "it must be a multiple of 8");
  return width;
}

int32_t read_heads(const JsonFields& config, const char* name, int32_t unit,
                   const char* unit_name) {
  const int32_t heads = read_count(config, name, limits::kHeads);
  if (heads % unit != 0)
    config.refuse(name, text("it must be a multiple of {}, {}", unit_name, unit));
  return heads;
}

std::set<int64_t> read_layer_list(const JsonFields& config, const char* name) {
  if (!config.has(name)) return {};
  const OrderedJson& list = *config.find(name);
  const auto is_layer = [](const OrderedJson& item) { return item.is_number_unsigned(); };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_layer))
    config.refuse(name, "it must be a list of layer numbers");
  return list.get<std::set<int64_t>>();
}

void expect_silu(const JsonFields& config, const char* name) {
  const std::string activation = config.string(name, "silu");
  if (activation != "silu" && activation != "swish") config.refuse(name, "only silu is supported");
}

void Config::expect_flag(std::string_view name, bool supported, std::string_view reason) const {
  faults.note([&] {
    if (text.flag(name, supported) != supported) text.refuse(name, reason);
  });
}

Decoder::Decoder(const Config& config, const DecoderStyle& style, ModelBuilder& builder)
    : config_(config), style_(style), builder_(builder), root_(root_of(builder)) {
  const JsonFields& sizes = config.text;
  FaultList& faults = config.faults;
  faults.note([&] { vocabulary_ = read_count(sizes, "vocab_size", limits::kVocabulary); });
  faults.note([&] { hidden_ = read_width(sizes, "hidden_size", kMaxNormWidth); });
  faults.note([&] { layers_ = read_count(sizes, "num_hidden_layers", limits::kLayers); });
  if (style.experts) {
    experts_.emplace(config, *style.experts, builder);
  } else {
    for (const char* name : {"num_experts", "num_local_experts"}) {
      if (sizes.has(name))
        config.note(sizes, name, "mixtures of experts have a model_type of their own");
    }
  }
  if (!experts_ || !std::ranges::all_of(std::views::iota(0, layers_),
                                        [&](int32_t layer) { return has_experts(layer); }))
    faults.note(
        [&] { intermediate_ = read_width(sizes, "intermediate_size", limits::kExtent / 2); });
  if (faults.note([&] { query_heads_ = read_heads(sizes, "num_attention_heads"); }))
    faults.note([&] { kv_heads_ = read_kv_heads(sizes, query_heads_); });
  const int32_t usual_size =
      style.head_size.value_or(query_heads_ > 0 ? hidden_ / query_heads_ : 0);
  if (sizes.has("head_dim") || style.head_size || (hidden_ > 0 && query_heads_ > 0))
    faults.note([&] { head_size_ = read_head_size(sizes, usual_size); });
  faults.note([&] { epsilon_ = static_cast<float>(sizes.number("rms_norm_eps", 1e-30, 1, 1e-6)); });
  // RoPE may have faults of its own, which any head shows.
  constexpr int32_t kAnyHeadSize = 256;
  faults.note([&] {
    rope_ = read_rope(sizes, head_size_ > 0 ? head_size_ : kAnyHeadSize, style.rotated_share);
  });
  faults.note([&] { expect_silu(sizes, "hidden_act"); });
  config.expect_flag("mlp_bias", false, "MLP biases are not supported");
  config.expect_flag("is_causal", true, "only causal attention is supported");
  if (style.has_streams) read_streams();
}

void Decoder::build(const Mixer& mixer, bool has_mtp) {
  config_.faults.raise();
  if (style_.has_streams && !builder_.control_vectors.files.empty())
    fail("a control vector is for one residual stream, and this model has several");
  if (style_.has_streams) return build_with_streams(mixer, has_mtp);
  const auto directions = read_control_vectors(builder_.control_vectors, layers_, hidden_);
  const Value tokens = builder_.begin(config_.top.string("model_type"), rope_.max_positions);
  const Value table = embedding_table();
  Value x = builder_.scale(builder_.embed(tokens, table), style_.embedding_factor);
  for (int32_t index = 0; index < layers_; ++index) {
    const std::string prefix = text("{}layers.{}.", root_, index);
    x = layer(prefix, x, has_experts(index),
              [&](Value normed) { return mixer(index, prefix, normed); });
    if (const auto found = directions.find(index); found != directions.end())
      x = builder_.like_first<ir::AddConstantOp>(x, llvm::ArrayRef(found->second));
  }
  if (builder_.stored(text("{}layers.{}.input_layernorm.weight", root_, layers_)) != nullptr) {
    config_.text.refuse("num_hidden_layers", "the checkpoint has more layers than that");
  }
  Value hidden = norm(root_ + "norm", has_mtp ? x : builder_.select(x));
  if (has_mtp) {
    // A second lookup spares keeping the first alive through every layer.
    append_for_mtp(builder_.embed(tokens, table), hidden);
    builder_.build_drafter([this](Value own_tokens) { build_mtp(own_tokens); });
    hidden = builder_.select(hidden);
  }
  const Value logits = builder_.linear(hidden, head_matrix(table), {}, ir::Encoding::kF32);
  builder_.finish(builder_.scale(logits, style_.logit_factor), hidden);
}

Value Decoder::embedding_table() {
  return builder_.matrix(
      builder_.tensor(root_ + "embed_tokens.weight", {vocabulary_, hidden_}, for_product(hidden_)));
}

Value Decoder::layer(const std::string& prefix, Value x, bool has_experts,
                     const std::function<Value(Value)>& mix) {
  const auto add = [&](Value addend) {
    return builder_.like_first<ir::AddOp>(x, builder_.scale(addend, style_.residual_factor));
  };
  x = add(mix(norm(prefix + "input_layernorm", x)));
  const Value normed = norm(prefix + "post_attention_layernorm", x);
  return add(has_experts ? mixture(prefix, normed) : mlp(prefix + "mlp.", normed, intermediate_));
}

Value Decoder::head_matrix(Value table) {
  const std::string table_name = root_ + "embed_tokens.weight";
  const std::string name = "lm_head.weight";
  const bool is_tied =
      config_.top.flag("tie_word_embeddings", config_.text.flag("tie_word_embeddings"));
  // As in transformers, a head that was saved with values of its own is not tied after all.
  const StoredTensor* own = builder_.stored(name);
  if (own == nullptr && builder_.may_lack_head) return table;
  if (is_tied && (own == nullptr || !builder_.has_values ||
                  std::ranges::equal(own->bytes, builder_.stored(table_name)->bytes))) {
    return table;
  }
  return builder_.matrix(builder_.tensor(name, {vocabulary_, hidden_}, for_product(hidden_)));
}

Decoder::Projections Decoder::project_heads(const std::string& prefix, Value x) {
  const int32_t size = head_size_;
  const int32_t stride = style_.has_output_gate ? 2 * size : size;
  const auto q_proj = projection(prefix + "q_proj", x, query_heads_ * stride, style_.has_qkv_bias);
  const auto of_each_head = [&](int32_t first) {
    return q_proj([&](Value all) {
      return stride == size ? all : builder_.take_rows(all, first, size, stride);
    });
  };
  const Value q = of_each_head(0);
  const Value gate = style_.has_output_gate ? of_each_head(size) : Value();
  const Value k = project(prefix + "k_proj", x, kv_heads_ * size, style_.has_qkv_bias);
  const Value v = project(prefix + "v_proj", x, kv_heads_ * size, style_.has_qkv_bias);
  return {q, gate, k, v};
}

Value Decoder::attention(const std::string& prefix, Value x, bool is_drafter) {
  const int32_t size = head_size_;
  auto [q, gate, k, v] = project_heads(prefix, x);
  if (style_.has_head_norms) {
    const float offset = style_.norm_offset;
    q = builder_.like_first<ir::HeadNormOp>(q, norm_weight(prefix + "q_norm", size, offset), offset,
                                            epsilon_);
    k = builder_.like_first<ir::HeadNormOp>(k, norm_weight(prefix + "k_norm", size, offset), offset,
                                            epsilon_);
  }
  q = builder_.rope(q, size, rope_);
  k = builder_.rope(k, size, rope_);

  const Value picked = indexer_ ? indexer_->pick(prefix, x, is_drafter) : Value();
  Value kv = builder_.kv_state(kv_heads_, size, is_drafter);
  kv = builder_.make<ir::KvAppendOp>(kv.getType(), k, v, kv);
  const float scale = style_.score_factor.value_or(1 / std::sqrt(static_cast<float>(size)));
  mlir::Operation* attended = nullptr;
  if (picked) {
    attended =
        builder_.make<ir::SparseAttentionOp>(q.getType(), kv.getType(), q, kv, picked, Value(),
                                             scale, indexer_->block(), Indexer::delay(is_drafter));
  } else {
    attended = builder_.make<ir::AttentionOp>(q.getType(), kv.getType(), q, kv, Value(), scale);
  }
  builder_.keep(attended->getResult(1));
  Value y = attended->getResult(0);
  if (gate) y = builder_.like_first<ir::SigmoidGateOp>(y, gate);
  return project(prefix + "o_proj", y, hidden_, style_.has_output_bias);
}

Value Decoder::mixture(const std::string& prefix, Value x) {
  const int32_t width = experts_->shared_width();
  return experts_->mix(prefix, x,
                       width > 0 ? mlp(prefix + "mlp.shared_expert.", x, width) : Value());
}

Value Decoder::mlp(const std::string& prefix, Value x, int32_t width) {
  const Value gate = project(prefix + "gate_proj", x, width);
  const Value up = project(prefix + "up_proj", x, width);
  return project(prefix + "down_proj", builder_.like_first<ir::SiluGateOp>(up, gate), hidden_);
}

std::function<Value(const Decoder::Part&)> Decoder::projection(const std::string& name, Value x,
                                                               int32_t outputs, bool has_bias) {
  const int32_t columns = ModelBuilder::width_of(x);
  const Value weight = builder_.tensor(name + ".weight", {outputs, columns}, for_product(columns));
  const Value bias = has_bias ? builder_.tensor(name + ".bias", {outputs}, {-0.5F, 0.5F}) : Value();
  return [=, this](const Part& part) {
    const Value matrix = builder_.matrix(part(weight));
    return builder_.linear(x, matrix, bias ? builder_.vector(part(bias)) : Value());
  };
}

Value Decoder::project(const std::string& name, Value x, int32_t outputs, bool has_bias) {
  return projection(name, x, outputs, has_bias)(std::identity());
}

Value Decoder::project_to_fp32(const std::string& name, Value x, int32_t outputs) {
  const int32_t columns = ModelBuilder::width_of(x);
  const Value weight = builder_.tensor(name + ".weight", {outputs, columns}, for_product(columns));
  return builder_.linear(x, builder_.matrix(weight), {}, ir::Encoding::kF32);
}

Value Decoder::norm_weight(const std::string& name, int32_t size, float offset) {
  return builder_.vector(
      builder_.tensor(name + ".weight", {size}, {0.75F - offset, 1.25F - offset}));
}

Value Decoder::norm(const std::string& name, Value x) {
  const float offset = style_.norm_offset;
  return builder_.rms_norm(x, norm_weight(name, ModelBuilder::width_of(x), offset), offset,
                           epsilon_);
}

}  // namespace reprise
