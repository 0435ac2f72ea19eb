#include "compiler/emit_weights.h"

#include "llvm/ADT/TypeSwitch.h"

#include "runtime/program/weight_encodings.h"

namespace reprise {
namespace {

template <typename Listed, typename InIr>
constexpr bool agree(Listed listed, InIr in_ir) {
  return static_cast<int>(listed) == static_cast<int>(in_ir);
}

// The IR numbers these enums as the schema does, so a cast converts them.
static_assert(agree(rpx::Encoding::RotatedQ4, ir::Encoding::kRotatedQ4));
static_assert(agree(rpx::WeightKind::MAX, ir::WeightKind::kTable));
static_assert(agree(rpx::Placement::MAX, ir::Placement::kHost));
static_assert(agree(rpx::StoredAs::MAX, ir::StoredAs::kNegatedExponential));
static_assert(agree(rpx::CodeLayout::MAX, ir::CodeLayout::kNvfp4Blocks));
static_assert(agree(rpx::ZeroPoint::MAX, ir::ZeroPoint::kStoredLessOne));

rpx::StoredType stored_type_of(ir::TensorOp tensor) {
  if (const auto packed = tensor.getPacked())
    return listed_as<rpx::StoredType>(*weight_encoding_named(*packed));
  const mlir::Type element = tensor.getType().getElementType();
  if (element.isBF16()) return rpx::StoredType::Bf16;
  return element.isF16() ? rpx::StoredType::Fp16 : rpx::StoredType::Fp32;
}

std::optional<rpx::Interleave> order_of(ir::InterleaveAttr order) {
  if (!order) return std::nullopt;
  return rpx::Interleave(order.getFirst(), order.getRun(), order.getGroups(), order.getMembers());
}

flatbuffers::Offset<rpx::Quantisation> write_quantisation(flatbuffers::FlatBufferBuilder& out,
                                                          ir::QuantisationAttr it) {
  if (!it) return {};
  return rpx::CreateQuantisationDirect(
      out, static_cast<rpx::CodeLayout>(it.getLayout()), it.getBits(), it.getGroupRows(),
      it.getGroupColumns(), static_cast<rpx::ZeroPoint>(it.getZeroPoint()),
      it.getScales().str().c_str(), it.getZeros().str().c_str(), it.getGroupIndices().str().c_str(),
      it.getTensorScale().str().c_str(), it.getShuffled(), it.getDivides());
}

}  // namespace

rpx::Encoding encoding_of(ir::Encoding encoding) { return static_cast<rpx::Encoding>(encoding); }

bool WeightEmitter::add(mlir::Operation& op) {
  llvm::TypeSwitch<mlir::Operation*>(&op)
      .Case([&](ir::TensorOp tensor) { add_tensor(tensor); })
      .Case([&](ir::WeightOp one) { add_weight(op, one.getType(), 1, one.getPlacement()); })
      .Case([&](ir::WeightGroupsOp all) {
        add_weight(op, all.getType().getGroup(), all.getType().getCount(), all.getPlacement());
      })
      .Case([&](ir::TakeGroupOp group) { add_group(group); });
  return mlir::isa<ir::TensorOp, ir::TakeRowsOp, ir::WeightOp, ir::WeightGroupsOp, ir::TakeGroupOp>(
      op);
}

std::optional<WeightRef> WeightEmitter::find(mlir::Value value) const {
  if (!weight_refs_.contains(value)) return std::nullopt;
  return weight_refs_.at(value);
}

void WeightEmitter::add_tensor(ir::TensorOp op) {
  const auto [known, is_new] = known_tensors_.try_emplace(
      {op.getType().getAsOpaquePointer(), op->getPropertiesAsAttribute().getAsOpaquePointer()},
      tensors_.size());
  tensor_indices_[op] = known->second;
  if (!is_new) return;
  const std::vector<int64_t> shape = op.getType().getShape();
  flatbuffers::Optional<uint64_t> fingerprint;
  if (const mlir::IntegerAttr hash = op.getFingerprintAttr()) fingerprint = hash.getInt();
  const auto range = op.getRandom();
  tensors_.push_back(rpx::CreateTensorDirect(
      out_, op.getName().str().c_str(), &shape, stored_type_of(op), fingerprint,
      range ? range->front() : 0, range ? range->back() : 0, write(op.getRecipeAttr())));
}

flatbuffers::Offset<rpx::Recipe> WeightEmitter::write(ir::RecipeAttr recipe) {
  if (!recipe) return {};
  const std::optional<rpx::Interleave> rows = order_of(recipe.getRows());
  const std::optional<rpx::Interleave> columns = order_of(recipe.getColumns());
  return rpx::CreateRecipeDirect(out_, recipe.getSource().str().c_str(), rows ? &*rows : nullptr,
                                 columns ? &*columns : nullptr,
                                 static_cast<rpx::StoredAs>(recipe.getStoredAs()),
                                 write_quantisation(out_, recipe.getQuantisation()));
}

rpx::WeightPart WeightEmitter::part_of(mlir::Value part) const {
  const auto rows =
      static_cast<uint32_t>(mlir::cast<mlir::ShapedType>(part.getType()).getDimSize(0));
  auto taken = part.getDefiningOp<ir::TakeRowsOp>();
  if (!taken) return {tensor_indices_.at(part), 0, rows, rows, 1};
  return {tensor_indices_.at(taken.getTensor()), taken.getFirst(), taken.getRun(),
          taken.getStride(), rows / taken.getRun()};
}

void WeightEmitter::add_weight(mlir::Operation& op, ir::WeightType type, int64_t groups,
                               ir::Placement placement) {
  std::vector<rpx::WeightPart> parts;
  for (const mlir::Value part : op.getOperands()) parts.push_back(part_of(part));
  const std::string bytes(reinterpret_cast<const char*>(parts.data()),
                          parts.size() * sizeof(parts[0]));
  const auto [known, is_new] =
      known_weights_.try_emplace({type.getAsOpaquePointer(), placement, bytes}, weights_.size());
  weight_refs_[op.getResult(0)] = {.index = known->second};
  if (!is_new) return;
  flatbuffers::Optional<rpx::Encoding> up_encoding;
  if (type.getUpEncoding()) up_encoding = encoding_of(*type.getUpEncoding());
  weights_.push_back(rpx::CreateWeightDirect(out_, static_cast<rpx::WeightKind>(type.getKind()),
                                             encoding_of(type.getEncoding()), type.getRows(),
                                             type.getColumns(), &parts, up_encoding, groups,
                                             static_cast<rpx::Placement>(placement)));
}

void WeightEmitter::add_group(ir::TakeGroupOp op) {
  if (const std::optional<WeightRef> all = find(op.getGroups()))
    weight_refs_[op] = {all->index, op.getIndex()};
}

}  // namespace reprise
