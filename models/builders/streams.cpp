#include "models/builders/streams.h"

#include "models/builders/decoder.h"

namespace reprise {

Streams::Streams(Decoder& decoder, ModelBuilder& builder, Shape shape, Value x, Value addend)
    : decoder_(decoder), builder_(builder), shape_(shape), x_(x) {
  if (addend) added_ = {addend};
}

ir::StreamNormOp Streams::make_norm(const std::string& name, Value x, mlir::ValueRange added,
                                    std::optional<ir::Encoding> sum) const {
  constexpr float kOffset = 1;
  const auto all = mlir::cast<ir::RowsType>(x.getType()).withWidth(shape_.all());
  return builder_.make<ir::StreamNormOp>(all.with(ir::Encoding::kBf16),
                                         sum ? mlir::Type(all.with(*sum)) : mlir::Type(), x,
                                         decoder_.norm_weight(name, shape_.all(), kOffset), added,
                                         shape_.count, kOffset, decoder_.epsilon());
}

mlir::Value Streams::normed(const std::string& name, std::optional<ir::Encoding> values) {
  const auto type = mlir::cast<ir::RowsType>(x_.getType());
  if (added_.empty() && type.getWidth() == shape_.all() && type.getEncoding() == values)
    return norm_of(name, x_);
  ir::StreamNormOp norm = make_norm(name, x_, std::exchange(added_, {}), values);
  x_ = norm.getSum();
  return norm.getY();
}

mlir::Value Streams::norm_of(const std::string& name, Value rows) const {
  return make_norm(name, rows, {}, std::nullopt).getY();
}

mlir::Value Streams::mix(const std::string& name, Value normed) const {
  const auto type = mlir::cast<ir::RowsType>(normed.getType());
  const Value down = decoder_.project_to_fp32(name + "input_mix_weight_down", normed, shape_.rank);
  const Value inner = builder_.make<ir::ScaledSiluOp>(type.withWidth(shape_.rank), down,
                                                      1 / static_cast<float>(shape_.count));
  const Value logits = decoder_.project(name + "input_mix_weight_up", inner, shape_.all());
  return builder_.make<ir::MixStreamsOp>(type.withWidth(shape_.width), normed, logits);
}

void Streams::pass_through(const std::string& name, const std::function<Value(Value)>& block) {
  const Value all = normed(name + "hc_norm");
  const Value input = mix(name, all);
  const Value gates = decoder_.project_to_fp32(name + "block_inject_weight", all, shape_.count);
  added_ = {block(input), gates};
}

mlir::Value Streams::finish(const std::string& name, bool keeps_values) {
  return mix(name, normed(name + "hc_norm",
                          keeps_values ? std::optional(ir::Encoding::kBf16) : std::nullopt));
}

}  // namespace reprise
