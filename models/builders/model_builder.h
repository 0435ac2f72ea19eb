#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "mlir/IR/BuiltinOps.h"

#include "ir/dialect.h"
#include "kernels/kv/kv_format.h"
#include "models/builders/rope.h"
#include "models/gguf/control_vectors.h"
#include "models/quantised/schemes.h"
#include "runtime/weights/checkpoint_tensors.h"

namespace reprise {

/// What a tensor's values are drawn from, with random weights.
struct RandomRange {
  float low;
  float high;
};

/// Appends operations to a model, with their types worked out. Each operation is located at the
/// name of the last tensor taken, so that a diagnostic says where in the model it arose.
class ModelBuilder {
 public:
  using Value = mlir::Value;

  /// Without a checkpoint the weights are random. `matrices` is the encoding for every matrix whose
  /// rows are whole blocks of it; by default each keeps the one that it is stored in.
  ModelBuilder(mlir::ModuleOp module, const CheckpointTensors* checkpoint, bool fingerprints,
               KvFormat kv = {}, std::optional<WeightEncoding> matrices = {});

  /// Returns the step's tokens.
  Value begin(std::string_view architecture, int32_t max_positions);
  void finish(Value logits, Value hidden);
  /// Builds the model's drafter, before `finish`. `body` takes the tokens, and calls `finish` too.
  void build_drafter(const std::function<void(Value)>& body);
  bool has_checkpoint() const { return checkpoint_ != nullptr; }
  /// An architecture that has a drafter builds it only if this is set.
  bool wants_drafter = false;
  /// The checkpoint is for embeddings or for ranking, and may have been saved without a head.
  bool may_lack_head = false;
  /// False if the checkpoint has only headers, so that its bytes are not worth reading.
  bool has_values = true;
  /// If set, random matrices have the encodings of its tensors.
  const CheckpointTensors* imitated = nullptr;
  using EncodingsByName = std::vector<std::pair<std::string, WeightEncoding>>;
  /// A random matrix takes the first encoding whose name is part of its own, unless `matrices` is
  /// set.
  EncodingsByName random_encodings;
  ControlVectors control_vectors;
  /// How the checkpoint may hold a matrix, if it is quantised.
  Schemes schemes;
  /// The quantised matrices whose groups fit no packed encoding.
  std::set<std::string> unpacked_matrices;
  /// The packed encodings that `matrices` has taken the place of.
  std::set<std::string> replaced_encodings;

  /// The checkpoint's tensor of that name, or its codes. Null if it has none, or if the weights are
  /// random.
  const StoredTensor* stored(const std::string& name) const;
  /// Whether the checkpoint has it, or the file that random weights imitate.
  bool has_tensor(const std::string& name) const;
  Value tensor(const std::string& name, const std::vector<int64_t>& shape, RandomRange random);
  /// The same, of which the checkpoint may have FP8 codes, with the one factor `scale` for all.
  Value scaled_tensor(const std::string& name, const std::string& scale,
                      const std::vector<int64_t>& shape, RandomRange random);
  /// A tensor of `count` matrices, as one that has all of their rows.
  Value stack(const std::string& name, int64_t count, int64_t rows, int64_t columns,
              RandomRange random);
  /// Runs of `run` rows from `first` on, `stride` rows apart, to the tensor's end.
  Value take_rows(Value tensor, int32_t first, int32_t run, int32_t stride);
  Value row_range(Value tensor, int32_t first, int32_t rows);
  Value vector(Value tensor);
  /// Of the rows of its parts, one part after another.
  Value matrix(mlir::ValueRange parts);
  /// The same, as a table. It keeps the encoding of its files.
  Value table(const std::vector<Value>& parts);
  /// `count` matrices of that kind, which the rows of the parts fill one after another.
  Value groups(ir::WeightKind kind, int64_t count, const std::vector<Value>& parts);
  /// A gated matrix for each pair. The gates may differ from the ups in encoding.
  Value gated_groups(const std::vector<Value>& gates, const std::vector<Value>& ups);

  /// New keys and values, in the model's KV format or in its drafter's.
  Value kv_state(int64_t heads, int64_t head_size, bool is_for_drafter = false);
  /// A new sequence state, which the step takes and returns.
  template <typename State, typename... Parameters>
  Value state(Parameters... parameters) {
    return model_.getBody()->addArgument(State::get(builder_.getContext(), parameters...),
                                         location_);
  }
  /// Marks `state` as what the step returns for the last state that it took of that kind.
  void keep(Value state) { kept_.push_back(state); }

  Value embed(Value tokens, Value table);
  Value select(Value x);
  /// `bias` may be null.
  Value linear(Value x, Value matrix, Value bias = {}, ir::Encoding result = ir::Encoding::kBf16);
  Value rms_norm(Value x, Value weight, float offset, float epsilon);
  /// A factor of 1 adds no operation.
  Value scale(Value x, float factor);
  Value rope(Value x, int32_t head_size, const Rope& rope);

  /// An operation whose one result has the type of its first operand. Floats become attributes.
  template <typename Op, typename... Rest>
  Value like_first(Value x, Rest... rest) {
    return make<Op>(x.getType(), x, rest...);
  }
  template <typename Op, typename... Arguments>
  Op make(Arguments... arguments) {
    return Op::create(builder_, location_, as_argument(arguments)...);
  }

  static int32_t width_of(Value rows);

 private:
  StoredTensor require(const std::string& name, std::span<const int64_t> shape);
  static llvm::APFloat as_argument(float value) { return llvm::APFloat(value); }
  template <typename T>
  static T as_argument(T value) {
    return value;
  }
  /// The checkpoint has it in the shape `stored_shape`.
  Value reshaped_tensor(const std::string& name, std::span<const int64_t> stored_shape,
                        const std::vector<int64_t>& shape, RandomRange random);
  /// `found` is null if the weights are random.
  Value make_tensor(const std::string& name, const std::vector<int64_t>& shape,
                    const StoredTensor* found, RandomRange random);
  std::optional<WeightEncoding> wanted_for(Value part) const;
  ir::Encoding encoding_of(mlir::ValueRange parts);
  /// Of one of the `groups` weights that the parts fill.
  ir::WeightType type_of(mlir::ValueRange parts, ir::WeightKind kind, ir::Encoding encoding,
                         int64_t groups = 1, std::optional<ir::Encoding> up_encoding = {});

  mlir::OpBuilder builder_;
  mlir::Location location_;
  const CheckpointTensors* checkpoint_;
  bool fingerprints_;
  KvFormat kv_;
  std::optional<WeightEncoding> matrices_;
  ir::ModelOp model_;
  std::vector<Value> kept_;
};

}  // namespace reprise
