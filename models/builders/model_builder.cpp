#include "models/builders/model_builder.h"

#include "kernels/codecs/blocks.h"
#include "kernels/support/format.h"
#include "runtime/weights/quantised_matrix.h"

namespace reprise {
namespace {

using mlir::Value;

ir::RowsType rows_type(Value rows) { return mlir::cast<ir::RowsType>(rows.getType()); }
ir::WeightType weight_type(Value weight) { return mlir::cast<ir::WeightType>(weight.getType()); }
mlir::ShapedType shape_of(Value tensor) { return mlir::cast<mlir::ShapedType>(tensor.getType()); }

ir::TensorOp whole_of(Value part) {
  auto taken = part.getDefiningOp<ir::TakeRowsOp>();
  return (taken ? taken.getTensor() : part).getDefiningOp<ir::TensorOp>();
}

ir::QuantisationAttr attribute_of(mlir::MLIRContext* context,
                                  const std::optional<Quantisation>& it) {
  if (!it) return {};
  static_assert(static_cast<ir::CodeLayout>(CodeLayout::kNvfp4Blocks) ==
                ir::CodeLayout::kNvfp4Blocks);
  static_assert(static_cast<ir::ZeroPoint>(ZeroPoint::kStoredLessOne) ==
                ir::ZeroPoint::kStoredLessOne);
  return ir::QuantisationAttr::get(
      context, static_cast<ir::CodeLayout>(it->layout), it->bits, it->group_rows, it->group_columns,
      static_cast<ir::ZeroPoint>(it->zero_point), it->scales, it->zeros, it->group_indices,
      it->tensor_scale, it->shuffled, it->divides);
}

ir::RecipeAttr attribute_of(mlir::MLIRContext* context, const Recipe& recipe) {
  if (recipe.source.empty()) return {};
  const auto order_of = [&](const Interleave& order) {
    if (order.is_plain()) return ir::InterleaveAttr();
    return ir::InterleaveAttr::get(context, order.first, order.run, order.groups, order.members);
  };
  static_assert(static_cast<ir::StoredAs>(StoredAs::kNegatedExponential) ==
                ir::StoredAs::kNegatedExponential);
  return ir::RecipeAttr::get(
      context, recipe.source, order_of(recipe.row_order), order_of(recipe.column_order),
      static_cast<ir::StoredAs>(recipe.stored_as), attribute_of(context, recipe.quantisation));
}

}  // namespace

ModelBuilder::ModelBuilder(mlir::ModuleOp module, const CheckpointTensors* checkpoint,
                           bool fingerprints, KvFormat kv, std::optional<WeightEncoding> matrices)
    : builder_(module.getBodyRegion()),
      location_(module.getLoc()),
      checkpoint_(checkpoint),
      fingerprints_(fingerprints),
      kv_(kv),
      matrices_(matrices) {}

Value ModelBuilder::kv_state(int64_t heads, int64_t head_size, bool is_for_drafter) {
  // A draft needs neither the precise keys of k16v8 nor the small values of k8v4.
  const KvFormat kv = is_for_drafter && kv_.keys != kv_.values
                          ? KvFormat{KvEncoding::kInt8, KvEncoding::kInt8}
                          : kv_;
  const auto in_ir = [](KvEncoding encoding) {
    return *ir::symbolizeEncoding(kKvEncodingNames[static_cast<size_t>(encoding)]);
  };
  return state<ir::KvType>(heads, head_size, in_ir(kv.keys), in_ir(kv.values));
}

Value ModelBuilder::begin(std::string_view architecture, int32_t max_positions) {
  model_ = ir::ModelOp::create(builder_, location_, architecture, "", checkpoint_ == nullptr,
                               max_positions, nullptr, nullptr);
  builder_.createBlock(&model_.getCode());
  return state<ir::TokensType>();
}

void ModelBuilder::finish(Value logits, Value hidden) {
  kept_.insert(kept_.begin(), {logits, hidden});
  ir::ReturnOp::create(builder_, location_, kept_);
}

void ModelBuilder::build_drafter(const std::function<void(Value)>& body) {
  const mlir::OpBuilder::InsertionGuard guard(builder_);
  ir::ModelOp outer = model_;
  std::vector<Value> kept = std::exchange(kept_, {});
  body(begin("drafter", static_cast<int32_t>(outer.getMaxPositions())));
  model_ = outer;
  kept_ = std::move(kept);
}

const StoredTensor* ModelBuilder::stored(const std::string& name) const {
  if (checkpoint_ == nullptr) return nullptr;
  const StoredTensor* codes = schemes.find_codes(checkpoint_->tensors(), name);
  return codes != nullptr ? codes : checkpoint_->find(name);
}

bool ModelBuilder::has_tensor(const std::string& name) const {
  return stored(name) != nullptr || (imitated != nullptr && imitated->find(name) != nullptr);
}

StoredTensor ModelBuilder::require(const std::string& name, std::span<const int64_t> shape) {
  std::optional<StoredTensor> quantised;
  within(checkpoint_->path().string(),
         [&] { quantised = schemes.find(checkpoint_->tensors(), name, shape); });
  if (!quantised) return checkpoint_->require(name, shape);
  if (quantised->packing == WeightEncoding::kBf16) unpacked_matrices.insert(name);
  return *quantised;
}

Value ModelBuilder::tensor(const std::string& name, const std::vector<int64_t>& shape,
                           RandomRange random) {
  return reshaped_tensor(name, shape, shape, random);
}

Value ModelBuilder::scaled_tensor(const std::string& name, const std::string& scale,
                                  const std::vector<int64_t>& shape, RandomRange random) {
  const StoredTensor* codes = checkpoint_ != nullptr ? checkpoint_->find(name) : nullptr;
  if (codes == nullptr || !holds_codes(CodeLayout::kE4m3, codes->type) ||
      checkpoint_->find(scale) == nullptr)
    return tensor(name, shape, random);
  const Quantisation how{.layout = CodeLayout::kE4m3,
                         .bits = 8,
                         .group_rows = static_cast<int32_t>(shape[0]),
                         .group_columns = static_cast<int32_t>(shape[1]),
                         .scales = scale};
  StoredTensor found;
  within(checkpoint_->path().string(), [&] {
    found = quantised_tensor(*codes, {.source = name, .quantisation = how}, shape,
                             checkpoint_->tensors());
  });
  return make_tensor(name, shape, &found, random);
}

Value ModelBuilder::stack(const std::string& name, int64_t count, int64_t rows, int64_t columns,
                          RandomRange random) {
  return reshaped_tensor(name, std::array{count, rows, columns}, {count * rows, columns}, random);
}

Value ModelBuilder::reshaped_tensor(const std::string& name, std::span<const int64_t> stored_shape,
                                    const std::vector<int64_t>& shape, RandomRange random) {
  if (checkpoint_ == nullptr) return make_tensor(name, shape, nullptr, random);
  StoredTensor found = require(name, stored_shape);
  // Only a tensor with a recipe may have another shape in its file.
  if (stored_shape.size() != shape.size() && found.recipe.source.empty())
    found.recipe.source = name;
  return make_tensor(name, shape, &found, random);
}

Value ModelBuilder::make_tensor(const std::string& name, const std::vector<int64_t>& shape,
                                const StoredTensor* found, RandomRange random) {
  location_ = mlir::NameLoc::get(builder_.getStringAttr(name));
  mlir::Type element = builder_.getBF16Type();
  mlir::DenseF32ArrayAttr range;
  mlir::IntegerAttr hash;
  mlir::StringAttr packed;
  ir::RecipeAttr recipe;
  if (found == nullptr) {
    range = builder_.getDenseF32ArrayAttr({random.low, random.high});
  } else {
    if (found->type == "F16") element = builder_.getF16Type();
    if (found->type == "F32") element = builder_.getF32Type();
    if (found->packing != WeightEncoding::kBf16) {
      element = builder_.getF32Type();
      packed = builder_.getStringAttr(name_of(found->packing));
    }
    recipe = attribute_of(builder_.getContext(), found->recipe);
    if (fingerprints_) hash = builder_.getI64IntegerAttr(static_cast<int64_t>(fingerprint(*found)));
  }
  return make<ir::TensorOp>(mlir::RankedTensorType::get(shape, element),
                            builder_.getStringAttr(name), range, hash, packed, recipe);
}

Value ModelBuilder::take_rows(Value tensor, int32_t first, int32_t run, int32_t stride) {
  llvm::SmallVector<int64_t> shape(shape_of(tensor).getShape());
  shape[0] = shape[0] / stride * run;
  return make<ir::TakeRowsOp>(shape_of(tensor).clone(shape), tensor, first, run, stride);
}

Value ModelBuilder::row_range(Value tensor, int32_t first, int32_t rows) {
  llvm::SmallVector<int64_t> shape(shape_of(tensor).getShape());
  shape[0] = rows;
  return make<ir::TakeRowsOp>(shape_of(tensor).clone(shape), tensor, first, rows, rows);
}

ir::WeightType ModelBuilder::type_of(mlir::ValueRange parts, ir::WeightKind kind,
                                     ir::Encoding encoding, int64_t groups,
                                     std::optional<ir::Encoding> up_encoding) {
  int64_t rows = 0;
  for (const Value part : parts) rows += shape_of(part).getDimSize(0);
  const mlir::ShapedType first = shape_of(parts.front());
  return ir::WeightType::get(builder_.getContext(), kind, rows / groups,
                             first.getNumElements() / first.getDimSize(0), encoding,
                             up_encoding == encoding ? std::nullopt : up_encoding);
}

std::optional<WeightEncoding> ModelBuilder::wanted_for(Value part) const {
  const int64_t columns = shape_of(part).getShape().back();
  if (matrices_) return encoding_to_fit(*matrices_, columns);
  for (const auto& [name, encoding] : random_encodings) {
    if (whole_of(part).getName().contains(name)) return encoding_to_fit(encoding, columns);
  }
  return std::nullopt;
}

ir::Encoding ModelBuilder::encoding_of(mlir::ValueRange parts) {
  const std::optional<WeightEncoding> wanted = wanted_for(parts.front());
  std::set<llvm::StringRef> encodings;
  std::string last;
  for (const Value part : parts) {
    ir::TensorOp whole = whole_of(part);
    llvm::StringRef encoding = whole.getPacked().value_or("bf16");
    if (const StoredTensor* own = imitated != nullptr ? imitated->find(whole.getName()) : nullptr)
      encoding = name_of(own->packing);
    if (wanted) {
      encoding = name_of(*wanted);
      if (whole.getPacked().value_or(encoding) != encoding)
        replaced_encodings.insert(whole.getPacked()->str());
    }
    if (encodings.insert(encoding).second) last = whole.getName();
  }
  if (encodings.size() == 1) return *ir::symbolizeEncoding(*encodings.begin());
  // Every encoding stands for bf16 values, so that one holds any mixture of them.
  unpacked_matrices.insert(last);
  return ir::Encoding::kBf16;
}

Value ModelBuilder::vector(Value tensor) {
  return make<ir::WeightOp>(type_of(tensor, ir::WeightKind::kVector, ir::Encoding::kF32),
                            mlir::ValueRange(tensor));
}

Value ModelBuilder::matrix(mlir::ValueRange parts) {
  return make<ir::WeightOp>(type_of(parts, ir::WeightKind::kMatrix, encoding_of(parts)), parts);
}

Value ModelBuilder::table(const std::vector<Value>& parts) {
  const ir::Encoding encoding =
      checkpoint_ == nullptr
          ? encoding_of(parts)
          : *ir::symbolizeEncoding(whole_of(parts.front()).getPacked().value_or("bf16"));
  return make<ir::WeightOp>(type_of(parts, ir::WeightKind::kTable, encoding),
                            mlir::ValueRange(parts));
}

Value ModelBuilder::groups(ir::WeightKind kind, int64_t count, const std::vector<Value>& parts) {
  const ir::WeightType group = type_of(parts, kind, encoding_of(parts), count);
  return make<ir::WeightGroupsOp>(ir::GroupsType::get(builder_.getContext(), count, group),
                                  mlir::ValueRange(parts));
}

Value ModelBuilder::gated_groups(const std::vector<Value>& gates, const std::vector<Value>& ups) {
  std::vector<Value> parts;
  for (const auto& [gate, up] : llvm::zip_equal(gates, ups)) parts.insert(parts.end(), {gate, up});
  const int64_t count = std::ssize(gates);
  const ir::WeightType group =
      type_of(parts, ir::WeightKind::kGated, encoding_of(gates), count, encoding_of(ups));
  return make<ir::WeightGroupsOp>(ir::GroupsType::get(builder_.getContext(), count, group),
                                  mlir::ValueRange(parts));
}

Value ModelBuilder::embed(Value tokens, Value table) {
  const auto type = ir::RowsType::get(builder_.getContext(), ir::RowSet::kStep,
                                      weight_type(table).getColumns(), ir::Encoding::kF32);
  return make<ir::EmbedOp>(type, tokens, table);
}

Value ModelBuilder::select(Value x) {
  return make<ir::SelectOp>(rows_type(x).with(ir::RowSet::kRead), x);
}

Value ModelBuilder::linear(Value x, Value matrix, Value bias, ir::Encoding result) {
  return make<ir::LinearOp>(rows_type(x).withWidth(weight_type(matrix).getRows()).with(result), x,
                            matrix, bias);
}

Value ModelBuilder::rms_norm(Value x, Value weight, float offset, float epsilon) {
  return make<ir::RmsNormOp>(rows_type(x).with(ir::Encoding::kBf16), x, weight, offset, epsilon);
}

Value ModelBuilder::scale(Value x, float factor) {
  return factor == 1 ? x : like_first<ir::ScaleOp>(x, factor);
}

Value ModelBuilder::rope(Value x, int32_t head_size, const Rope& rope) {
  return like_first<ir::RopeOp>(x, head_size, llvm::ArrayRef(rope.frequencies), rope.scale);
}

int32_t ModelBuilder::width_of(Value rows) {
  return static_cast<int32_t>(rows_type(rows).getWidth());
}

}  // namespace reprise
