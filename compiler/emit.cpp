// An operation of the IR becomes the runtime's operation of the same name, by that one's signature.

#include "compiler/emit.h"

#include <deque>
#include <map>

#include "llvm/ADT/TypeSwitch.h"

#include "compiler/arena.h"
#include "compiler/emit_weights.h"
#include "compiler/passes/rewriting.h"
#include "kernels/kv/kv_format.h"
#include "kernels/support/format.h"
#include "runtime/operations/operation_kind.h"
#include "runtime/plan/plan_file.h"
#include "runtime/program/computation_file.h"

namespace reprise {
namespace {

using mlir::Value;

constexpr std::string_view kDialectPrefix = "reprise.";

/// They name data or hold other operations, and launch nothing.
template <typename Op>
constexpr bool kLaunchesNothing =
    llvm::is_one_of<Op, ir::ModelOp, ir::ReturnOp, ir::ColumnsOp, ir::InputOp, ir::TensorOp,
                    ir::TakeRowsOp, ir::WeightOp, ir::WeightGroupsOp, ir::TakeGroupOp>::value;

template <typename Op>
constexpr bool is_in_the_runtime() {
  const llvm::StringLiteral name = Op::getOperationName();
  const std::string_view mnemonic =
      std::string_view(name.data(), name.size()).substr(kDialectPrefix.size());
  return kLaunchesNothing<Op> || std::ranges::count(kOperationNames, mnemonic) == 1;
}

template <typename... Ops>
constexpr bool kAreInTheRuntime = (is_in_the_runtime<Ops>() && ...);

static_assert(kAreInTheRuntime<
#define GET_OP_LIST
#include <utility>

#include "ir/op.cpp.inc"
                  >,
              "an operation of the IR is missing from runtime/operations/table.h");

[[noreturn]] void refuse(mlir::Operation* op, std::string_view reason) {
  const auto named = mlir::dyn_cast<mlir::NameLoc>(op->getLoc());
  fail("{}{} {}", op->getName().getStringRef().str(), named ? " near " + named.getName().str() : "",
       reason);
}

Element element_of(ir::RowsType type) {
  return type.getEncoding() == ir::Encoding::kF32 ? Element::kFp32 : Element::kBf16;
}

bool is_read_rows(Value value) {
  const auto rows = mlir::dyn_cast<ir::RowsType>(value.getType());
  return rows && rows.isRead();
}

using Numbers = std::map<std::string_view, std::vector<double>>;

void add_parameters(mlir::Type state, Numbers& numbers) {
  const auto add = [&](std::string_view name, int64_t value) {
    numbers[name] = {static_cast<double>(value)};
  };
  const auto index_of = [](ir::Encoding encoding) {
    return std::ranges::find(kKvEncodingNames, std::string_view(ir::stringifyEncoding(encoding))) -
           kKvEncodingNames.begin();
  };
  llvm::TypeSwitch<mlir::Type>(state)
      .Case<ir::ConvHistoryType, ir::ScanStateType>([&](auto type) {
        add("key_heads", type.getKeyHeads());
        add("value_heads", type.getValueHeads());
      })
      .Case([&](ir::KvType type) {
        add("heads", type.getHeads());
        add("head_size", type.getHeadSize());
        add("k", index_of(type.getK()));
        add("v", index_of(type.getV()));
      })
      .Case<ir::OpenBlockType, ir::BlockIndexType>([&](auto type) {
        add("block", type.getBlock());
        add("delay", type.getDelay());
        if constexpr (requires { type.getHeadSize(); }) add("head_size", type.getHeadSize());
      })
      .Case([&](ir::TokenHistoryType type) { add("length", type.getLength()); })
      .Case([&](ir::NgramHistoryType type) { add("window", type.getWindow()); });
}

/// Its own attributes and the parameters of its state, in the signature's order. One that the
/// signature lacks would change neither the kernel nor the cache's identity, and is refused.
std::vector<Attribute> attributes_of(mlir::Operation& op, const OperationKind& kind) {
  Numbers numbers;
  for (const mlir::StringAttr name : op.getName().getAttributeNames()) {
    const mlir::Attribute value = op.getAttr(name);
    std::vector<double>& values = numbers[name.getValue()];
    if (const auto real = mlir::dyn_cast_if_present<mlir::FloatAttr>(value))
      values = {real.getValueAsDouble()};
    if (const auto whole = mlir::dyn_cast_if_present<mlir::IntegerAttr>(value))
      values = {static_cast<double>(whole.getInt())};
    if (const auto list = mlir::dyn_cast_if_present<mlir::DenseF32ArrayAttr>(value))
      values.assign(list.asArrayRef().begin(), list.asArrayRef().end());
    if (const auto words = mlir::dyn_cast_if_present<mlir::DenseI64ArrayAttr>(value))
      values.assign(words.asArrayRef().begin(), words.asArrayRef().end());
  }
  for (const mlir::Type type : op.getOperandTypes()) add_parameters(type, numbers);

  std::vector<Attribute> attributes;
  for (const AttributeSlot& slot : kind.attributes) {
    auto found = numbers.extract(slot.name);
    if (found.empty()) refuse(&op, text("lacks the attribute {}", slot.name));
    attributes.push_back({std::string(slot.name), std::move(found.mapped())});
  }
  if (!numbers.empty())
    refuse(&op,
           text("has the attribute {}, which the runtime does not take", numbers.begin()->first));
  return attributes;
}

class Emitter {
 public:
  explicit Emitter(ir::ModelOp model) : model_(model) {}

  std::vector<uint8_t> emit(std::span<const LoweredPlan> plans, const Program* tower) && {
    for (const Value argument : model_.getBody()->getArguments()) {
      if (!ir::is_state(argument.getType())) continue;
      operands_[argument] = {.kind = Operand::Kind::kPlane,
                             .index = static_cast<uint32_t>(computation_.planes.size())};
      computation_.planes.emplace_back();
    }
    add_stages(model_, kTrunk, kHead);
    for (const ir::ModelOp drafter : model_.getBody()->getOps<ir::ModelOp>()) {
      share_states(drafter);
      add_stages(drafter, kDraftTrunk, kDraftHead);
    }
    order_planes();
    return write(plans, computation_.stage(kHead)->result(kLogits)->width, tower);
  }

  std::vector<uint8_t> emit_tower() && {
    add_stages(model_, kTower, kMerger);
    return write({}, /*vocabulary=*/1, nullptr);
  }

 private:
  std::vector<uint8_t> write(std::span<const LoweredPlan> plans, uint32_t vocabulary,
                             const Program* tower) {
    std::vector<flatbuffers::Offset<rpx::Plan>> each_plan;
    for (const LoweredPlan& plan : plans) each_plan.push_back(write_plan(out_, plan));
    const auto stored_plans = out_.CreateVector(each_plan);
    const auto [planes, inputs, stages] = write_computation(out_, computation_);
    const auto architecture = out_.CreateString(model_.getArchitecture().str());
    const auto source = out_.CreateString(model_.getSource().str());
    const auto tensors = out_.CreateVector(weights_.tensors());
    const auto weights = out_.CreateVector(weights_.weights());
    flatbuffers::Offset<flatbuffers::Vector<uint8_t>> stored_tower;
    if (tower != nullptr)
      stored_tower = out_.CreateVector(tower->bytes().data(), tower->bytes().size());

    rpx::ProgramBuilder program(out_);
    program.add_format_version(kProgramFormatVersion);
    program.add_architecture(architecture);
    program.add_source(source);
    program.add_random_weights(model_.getRandomWeights());
    program.add_vocabulary(vocabulary);
    program.add_max_positions(model_.getMaxPositions());
    program.add_tensors(tensors);
    program.add_weights(weights);
    program.add_plans(stored_plans);
    program.add_planes(planes);
    program.add_inputs(inputs);
    program.add_stages(stages);
    program.add_tower(stored_tower);
    rpx::FinishProgramBuffer(out_, program.Finish());
    return with_checksum({out_.GetBufferPointer(), out_.GetSize()});
  }

  /// Each state of a drafter is its model's last of that kind.
  void share_states(ir::ModelOp drafter) {
    for (const Value own : drafter.getBody()->getArguments()) {
      if (!ir::is_state(own.getType())) continue;
      const auto outer = llvm::reverse(model_.getBody()->getArguments());
      const auto last = llvm::find_if(outer, [&](Value each) {
        return each.getType().getTypeID() == own.getType().getTypeID();
      });
      if (last == outer.end() || last->getType() != own.getType())
        refuse(drafter, "has a state that differs from its model's last of that kind");
      operands_[own] = Operand(operands_.at(*last));
    }
  }

  /// Planes stand by retention, and are numbered within each name.
  void order_planes() {
    std::vector<Plane> ordered;
    std::vector<uint32_t> moved_to(computation_.planes.size());
    std::map<std::string, int32_t> counts;
    for (const Retention retention : {Retention::kPaged, Retention::kWindow, Retention::kFolded}) {
      for (const auto& [index, plane] : llvm::enumerate(computation_.planes)) {
        if (plane.name.empty()) refuse(model_, "has a state that no operation uses");
        if (plane.retention != retention) continue;
        moved_to[index] = ordered.size();
        ordered.emplace_back(plane).name += text(".{}", counts[plane.name]++);
      }
    }
    computation_.planes = std::move(ordered);
    for (Stage& stage : computation_.stages) {
      for (Operation& operation : stage.operations) {
        for (Operand& operand : operation.operands) {
          if (operand.kind == Operand::Kind::kPlane) operand.index = moved_to[operand.index];
        }
      }
    }
  }

  void add_stages(ir::ModelOp model, std::string_view trunk, std::string_view head) {
    if (!model.getTrunkRowBytes() || !model.getHeadRowBytes()) refuse(model, "has no arena yet");
    std::vector<Stage>& stages = computation_.stages;
    stages.push_back({.name = std::string(trunk), .row_bytes = *model.getTrunkRowBytes()});
    stages.push_back({.name = std::string(head),
                      .rows = Stage::RowSet::kRead,
                      .source = static_cast<int32_t>(stages.size()) - 1,
                      .row_bytes = *model.getHeadRowBytes()});
    for (mlir::Operation& op : *model.getBody()) {
      if (weights_.add(op)) continue;
      llvm::TypeSwitch<mlir::Operation*>(&op)
          .Case<ir::ColumnsOp, ir::InputOp, ir::ReturnOp>([&](auto typed) { add(typed); })
          .Case([](ir::ModelOp) {})
          .Default([&](mlir::Operation* other) { add_launch(*other); });
    }
  }

  Stage& stage_for(bool is_read) { return computation_.stages.end()[is_read ? -1 : -2]; }

  void add(ir::ColumnsOp op) {
    Operand columns = operand_for(op, op.getX());
    columns.first += op.getFirst();
    columns.width = op.getType().getWidth();
    operands_[op] = columns;
  }

  void add(ir::InputOp op) {
    const ir::RowsType type = op.getType();
    const auto width = static_cast<uint32_t>(type.getWidth());
    using Scope = StepInput::Scope;
    operands_[op] = {.kind = Operand::Kind::kInput,
                     .index = static_cast<uint32_t>(computation_.inputs.size()),
                     .width = width};
    computation_.inputs.push_back({op.getName().str(), element_of(type), width,
                                   type.isRead()    ? Scope::kRead
                                   : op.getPerRun() ? Scope::kRun
                                                    : Scope::kRow});
  }

  void add(ir::ReturnOp op) {
    Stage& head = stage_for(/*is_read=*/true);
    if (head.name == kMerger) {
      if (op.getNumOperands() != 1 || !is_read_rows(op.getOperand(0)))
        refuse(op, "must have the embeddings of the read rows");
      return head.results.push_back({std::string(kEmbeddings), operand_for(op, op.getOperand(0))});
    }
    if (op.getNumOperands() < 2 || !llvm::all_of(op.getValues().take_front(2), is_read_rows))
      refuse(op, "must begin with the logits and hidden values of the read rows");
    head.results.push_back({std::string(kLogits), operand_for(op, op.getOperand(0))});
    if (!head.is_drafting())
      head.results.push_back({std::string(kHiddenState), operand_for(op, op.getOperand(1))});
  }

  void add_launch(mlir::Operation& op) {
    if (lacks_query_rotation(op))
      refuse(&op, "has rotated keys, and needs the pass rotate-queries");
    const OperationKind& kind = operation_named(op.getName().stripDialect());
    Stage& stage = stage_for(llvm::any_of(op.getResults(), is_read_rows));

    std::deque<Operand> reads;
    Operand plane;
    for (const Value value : op.getOperands()) {
      // The tokens are in the step table.
      if (mlir::isa<ir::TokensType>(value.getType())) continue;
      reads.push_back(operand_for(&op, value));
      if (reads.back().kind == Operand::Kind::kPlane) plane = reads.back();
    }
    std::deque<Operand> writes;
    for (const Value result : op.getResults()) {
      const bool is_state = ir::is_state(result.getType());
      operands_[result] =
          is_state ? plane : writes.emplace_back(place(op, result, writes.size(), stage));
    }

    Operation& operation = stage.operations.emplace_back(&kind);
    for (const OperandSlot& slot : kind.operands) {
      std::deque<Operand>& given =
          slot.kind == Operand::Kind::kRows && slot.access == Operand::Access::kWrite ? writes
                                                                                      : reads;
      Operand& operand = operation.operands.emplace_back();
      if (given.empty()) continue;
      operand = given.front();
      given.pop_front();
      operand.access = slot.access;
      if (operand.kind == Operand::Kind::kRows && slot.kind == Operand::Kind::kSourceRows)
        operand.kind = slot.kind;
    }
    if (!reads.empty() || !writes.empty()) refuse(&op, "has more operands than the runtime takes");
    operation.attributes = attributes_of(op, kind);
    if (kind.plane != nullptr)
      computation_.planes[plane.index] = kind.plane({computation_, {}, stage, operation});
  }

  /// Gives a buffer to the operation's result of rows with that number.
  static Operand place(mlir::Operation& op, Value result, size_t number, Stage& stage) {
    const auto offsets = op.getAttrOfType<mlir::DenseI64ArrayAttr>(ir::kOffsetsAttribute);
    if (!offsets || std::cmp_greater_equal(number, offsets.size()))
      refuse(&op, "has no place in the arena");
    const auto type = mlir::cast<ir::RowsType>(result.getType());
    const auto width = static_cast<uint32_t>(type.getWidth());
    stage.buffers.push_back({static_cast<uint64_t>(offsets[number]),
                             static_cast<uint64_t>(pitch_of(type)), width, element_of(type)});
    return {.kind = Operand::Kind::kRows,
            .index = static_cast<uint32_t>(stage.buffers.size()) - 1,
            .width = width};
  }

  Operand operand_for(mlir::Operation* user, Value value) const {
    if (const std::optional<WeightRef> weight = weights_.find(value))
      return {.kind = Operand::Kind::kWeight, .index = weight->index, .first = weight->group};
    if (!operands_.contains(value)) refuse(user, "takes a value that no operation makes");
    return operands_.at(value);
  }

  ir::ModelOp model_;
  flatbuffers::FlatBufferBuilder out_;
  WeightEmitter weights_{out_};
  Computation computation_;
  /// For rows and states.
  llvm::DenseMap<Value, Operand> operands_;
};

}  // namespace

Program emit(ir::ModelOp model, std::span<const LoweredPlan> plans, const Program* tower) {
  return {Emitter(model).emit(plans, tower), "the compiled program"};
}

Program emit_tower(ir::ModelOp tower) {
  return {Emitter(tower).emit_tower(), "the compiled tower", {}, Program::Role::kVision};
}

}  // namespace reprise
