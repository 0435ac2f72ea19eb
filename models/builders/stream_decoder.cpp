// Decoder's layers around several residual streams, and their multi-token-prediction layer.

#include "kernels/residual_streams/residual_streams.h"
#include "kernels/step/step_plan.h"
#include "kernels/support/format.h"
#include "models/builders/decoder.h"

namespace reprise {
namespace {

constexpr const char* kStreamMtpLayer = "mtp.layers.0.";
constexpr const char* kStreamMtpAttention = "mtp.layers.0.self_attn.";

}  // namespace

void Decoder::read_streams() {
  const JsonFields& sizes = config_.text;
  config_.faults.note([&] {
    // Their gates must fill whole vectors, to be selected for the head.
    streams_.count = static_cast<int32_t>(sizes.integer("hc_count", 1, INT32_MAX, 4));
    if (streams_.count != 4 && streams_.count != kMaxStreams)
      sizes.refuse("hc_count", "4 and 8 are supported");
  });
  config_.faults.note([&] { streams_.width = read_width(sizes, "hidden_size", kMaxStreamWidth); });
  config_.faults.note([&] {
    streams_.rank =
        sizes.has("hc_lowrank") ? read_width(sizes, "hc_lowrank", kMaxStreamWidth) : 320;
  });
  if (kv_heads_ > 0 && query_heads_ > kv_heads_ * kSplitQueryRows) {
    config_.note(sizes, "num_key_value_heads",
                 text("in sparse attention at most {} query heads can share one", kSplitQueryRows));
  }
  indexer_.emplace(config_, rope_, *this, builder_);
  ngrams_.emplace(config_, *this, builder_);
}

void Decoder::layer(const std::string& prefix, Streams& streams,
                    const std::function<Value(Value)>& mix) {
  streams.pass_through(prefix + "attn_hyper_connection.", mix);
  streams.pass_through(prefix + "mlp_hyper_connection.",
                       [&](Value input) { return mixture(prefix, input); });
}

void Decoder::build_with_streams(const Mixer& mixer, bool has_mtp) {
  const Value tokens = builder_.begin(config_.top.string("model_type"), rope_.max_positions);
  const Value table = embedding_table();
  Streams streams(*this, builder_, streams_, builder_.embed(tokens, table));
  for (int32_t index = 0; index < layers_; ++index) {
    const std::string prefix = text("{}layers.{}.", root_, index);
    ngrams_->add(index, prefix, tokens, streams);
    layer(prefix, streams, [&](Value input) { return mixer(index, prefix, input); });
  }
  if (builder_.has_tensor(text("{}layers.{}.mlp.gate.weight", root_, layers_)))
    config_.text.refuse("num_hidden_layers", "the checkpoint has more layers than that");
  const Value mixed = streams.finish(root_ + "hyper_connection_mixer.", has_mtp);
  if (has_mtp) {
    append_for_stream_mtp(builder_.embed(tokens, table), streams.values());
    builder_.build_drafter([this](Value own_tokens) { build_stream_mtp(own_tokens); });
  }
  const Value hidden = builder_.select(mixed);
  builder_.finish(builder_.linear(hidden, head_matrix(table), {}, ir::Encoding::kF32), hidden);
}

// As in vLLM, the norm is over all streams at once. llama.cpp takes it for each.
Streams Decoder::mtp_streams(Value embedding, Value previous) {
  const Value token = norm("mtp.pre_fc_norm_embedding", embedding);
  const Value all = norm("mtp.pre_fc_norm_hidden", previous);
  const auto one = mlir::cast<ir::RowsType>(token.getType());
  const auto join = [&](Value left, Value right) -> Value {
    const int32_t width = ModelBuilder::width_of(left) + ModelBuilder::width_of(right);
    return builder_.make<ir::JoinOp>(one.withWidth(width), left, right);
  };
  // llama.cpp's converter puts the two matrices side by side.
  const bool is_joined = builder_.has_tensor("mtp.fc.weight");
  const int32_t columns = is_joined ? 2 * hidden_ : hidden_;
  const Value matrix =
      builder_.matrix(builder_.tensor(is_joined ? "mtp.fc.weight" : "mtp.fc_hidden.weight",
                                      {hidden_, columns}, for_product(columns)));
  Value projected;
  for (int32_t first = 0; first < streams_.all(); first += hidden_) {
    const Value stream = builder_.make<ir::ColumnsOp>(one, all, first);
    const Value own = builder_.linear(is_joined ? join(token, stream) : stream, matrix);
    projected = projected ? join(projected, own) : own;
  }
  return {*this, builder_, streams_, projected,
          is_joined ? Value() : project("mtp.fc_embedding", token, hidden_)};
}

void Decoder::append_for_stream_mtp(Value embedding, Value values) {
  const Value history = builder_.state<ir::HiddenHistoryType>();
  const auto type = mlir::cast<ir::RowsType>(values.getType()).with(ir::Encoding::kF32);
  auto previous = builder_.make<ir::PreviousHiddenOp>(type, history.getType(), history, values);
  builder_.keep(
      builder_.make<ir::KeepHiddenOp>(history.getType(), values, previous.getNewHistory()));
  const Value x = mtp_streams(embedding, previous.getY())
                      .finish(text("{}attn_hyper_connection.", kStreamMtpLayer), false);
  builder_.keep(indexer_->append(kStreamMtpAttention, x, /*is_for_drafter=*/true));
  append_keys_for_mtp(x);
}

void Decoder::build_stream_mtp(Value tokens) {
  const Value table = embedding_table();
  const Value embedding = builder_.embed(tokens, table);
  const Value history = builder_.state<ir::HiddenHistoryType>();
  const auto type = mlir::cast<ir::RowsType>(embedding.getType()).withWidth(streams_.all());
  auto previous = builder_.make<ir::PreviousHiddenOp>(type, history.getType(), history, Value());
  Streams streams = mtp_streams(embedding, previous.getY());
  layer(kStreamMtpLayer, streams,
        [this](Value input) { return attention(kStreamMtpAttention, input, /*is_drafter=*/true); });
  const Value read = builder_.select(streams.finish("mtp.hyper_connection_mixer.", true));
  // The next pass reads them in place of the trunk's.
  builder_.keep(builder_.make<ir::KeepHiddenOp>(history.getType(), streams.values(),
                                                previous.getNewHistory()));
  builder_.finish(builder_.linear(read, head_matrix(table), {}, ir::Encoding::kF32), read);
}

}  // namespace reprise
