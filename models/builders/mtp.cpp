// Decoder's multi-token-prediction layer: one attention layer over a token's embedding and the
// final hidden row before it.

#include "models/builders/decoder.h"

namespace reprise {
namespace {

using mlir::Value;

constexpr const char* kLayer = "mtp.layers.0.";

}  // namespace

Value Decoder::mtp_input(Value embedding, Value previous_hidden) {
  const Value left = norm("mtp.pre_fc_norm_embedding", embedding);
  const Value right = norm("mtp.pre_fc_norm_hidden", previous_hidden);
  const auto type = mlir::cast<ir::RowsType>(left.getType()).withWidth(2 * int64_t{hidden_});
  const Value both = builder_.make<ir::JoinOp>(type, left, right);
  const Value weight =
      builder_.tensor("mtp.fc.weight", {hidden_, type.getWidth()}, for_product(2 * hidden_));
  return builder_.linear(both, builder_.matrix(weight), {}, ir::Encoding::kF32);
}

// Its keys and values depend on its input alone, so a prompt needs none of its attention or MLP.
void Decoder::append_for_mtp(Value embedding, Value hidden) {
  const Value history = builder_.state<ir::HiddenHistoryType>();
  auto previous =
      builder_.make<ir::PreviousHiddenOp>(embedding.getType(), history.getType(), history, hidden);
  builder_.keep(
      builder_.make<ir::KeepHiddenOp>(history.getType(), hidden, previous.getNewHistory()));

  append_keys_for_mtp(
      norm(std::string(kLayer) + "input_layernorm", mtp_input(embedding, previous.getY())));
}

void Decoder::append_keys_for_mtp(Value x) {
  const std::string prefix = std::string(kLayer) + "self_attn.";
  const auto [q, gate, k, v] = project_heads(prefix, x);
  const float offset = style_.norm_offset;
  const Value norms[] = {norm_weight(prefix + "q_norm", head_size_, offset),
                         norm_weight(prefix + "k_norm", head_size_, offset)};
  const Value kv = builder_.kv_state(kv_heads_, head_size_, /*is_for_drafter=*/true);
  builder_.keep(builder_
                    .make<ir::RopeAppendOp>(q.getType(), kv.getType(), q, k, v, kv,
                                            mlir::ValueRange(norms), offset, epsilon_,
                                            llvm::ArrayRef(rope_.frequencies), rope_.scale)
                    .getNewKv());
}

void Decoder::build_mtp(Value tokens) {
  const Value table = embedding_table();
  const Value embedding = builder_.embed(tokens, table);
  const Value history = builder_.state<ir::HiddenHistoryType>();
  auto previous =
      builder_.make<ir::PreviousHiddenOp>(embedding.getType(), history.getType(), history, Value());
  const Value x = layer(
      kLayer, mtp_input(embedding, previous.getY()), experts_.has_value(), [this](Value normed) {
        return attention(std::string(kLayer) + "self_attn.", normed, /*is_drafter=*/true);
      });
  // The next pass reads it in place of the trunk's.
  const Value hidden = norm("mtp.norm", x);
  builder_.keep(
      builder_.make<ir::KeepHiddenOp>(history.getType(), hidden, previous.getNewHistory()));
  const Value read = builder_.select(hidden);
  builder_.finish(builder_.linear(read, head_matrix(table), {}, ir::Encoding::kF32), read);
}

}  // namespace reprise
