#include "compiler/plan_ir.h"

#include "llvm/ADT/TypeSwitch.h"

#include "kernels/support/format.h"

namespace reprise {
namespace {

using mlir::Value;

Piece piece_of(ir::ExtendOp op) {
  if (const auto tokens = op.getTokens()) return Piece::of(tokens->vec());
  return {.kind = op.getHole() ? Piece::Kind::kHole : Piece::Kind::kText,
          .text = (op.getHole() ? *op.getHole() : *op.getText()).str(),
          .plain = op.getPlain().value_or(llvm::ArrayRef<int64_t>()).vec()};
}

class Writer {
 public:
  Writer(ir::PlanOp op, const Plan& plan)
      : plan_(plan), builder_(op.getCode()), location_(op.getLoc()), uses_(plan.nodes.size() + 1) {
    std::vector<bool> is_known;
    for (const PlanNode& node : plan.nodes) {
      is_known.push_back(node.piece.is_tokens() &&
                         (node.parent == kNoNode || is_known[node.parent]));
      is_mounted_.push_back(node.is_head && is_known.back() && !node.piece.tokens.empty());
      if (node.parent != kNoNode && !is_mounted_.back()) ++uses_of(node.parent).children;
    }
    for (const PlanResult& result : plan.results) {
      ++uses_of(result.node).reads;
      if (result.kind == PlanResult::Kind::kLogprobs) uses_of(result.from).is_origin = true;
    }
  }

  void write() {
    if (uses_of(kNoNode).reads > 0 || uses_of(kNoNode).is_origin)
      share(kNoNode, make<ir::StartOp>());
    for (int32_t node = 0; node < std::ssize(plan_.nodes); ++node) {
      share(node, is_mounted_[node] ? mount(node) : extend(plan_.nodes[node]));
    }
    for (const PlanResult& result : plan_.results) read(result);
  }

 private:
  struct Uses {
    int32_t children = 0;
    int32_t reads = 0;
    /// Some result is scored from it.
    bool is_origin = false;
    Value frozen;
    /// The live sequences that are left, the next one last.
    llvm::SmallVector<Value, 1> live;
  };

  Uses& uses_of(int32_t node) { return uses_[node + 1]; }

  template <typename Op, typename... Arguments>
  Op make(const Arguments&... arguments) {
    return Op::create(builder_, location_, arguments...);
  }

  void share(int32_t node, Value sequence) {
    Uses& uses = uses_of(node);
    if (uses.is_origin || (uses.reads > 0 && uses.reads + uses.children > 1)) {
      auto checkpoint = make<ir::CheckpointOp>(sequence);
      uses.frozen = checkpoint.getFrozen();
      sequence = checkpoint.getNext();
    }
    uses.live = {sequence};
    if (uses.children < 2) return;
    const llvm::SmallVector<mlir::Type> types(uses.children, sequence.getType());
    uses.live = llvm::to_vector_of<Value, 1>(
        llvm::reverse(make<ir::SplitOp>(types, sequence).getBranches()));
  }

  Value extend(const PlanNode& node) {
    const Value sequence =
        node.parent == kNoNode ? make<ir::StartOp>() : uses_of(node.parent).live.pop_back_val();
    auto op = make<ir::ExtendOp>(sequence, nullptr, nullptr, nullptr, nullptr);
    const Piece& piece = node.piece;
    if (piece.is_tokens()) op.setTokens(piece.tokens);
    if (piece.kind == Piece::Kind::kText) op.setText(piece.text);
    if (piece.kind == Piece::Kind::kHole) op.setHole(piece.text);
    if (!piece.plain.empty()) op.setPlain(piece.plain);
    return op;
  }

  Value mount(int32_t node) {
    const std::vector<TokenId> tokens = tokens_between(plan_, kNoNode, node);
    const std::string name = text("head{}", heads_++);
    make<ir::PrefixOp>(name, llvm::ArrayRef(tokens));
    return make<ir::MountOp>(name, static_cast<uint32_t>(tokens.size()), nullptr);
  }

  void read(const PlanResult& result) {
    const Uses& uses = uses_of(result.node);
    const Value sequence = uses.frozen ? uses.frozen : uses.live.back();
    const llvm::StringRef name = result.name;
    switch (result.kind) {
      case PlanResult::Kind::kLogprobs:
        make<ir::ReadLogprobsOp>(name, sequence, uses_of(result.from).frozen);
        break;
      case PlanResult::Kind::kLabels:
        make<ir::ReadLabelsOp>(name, sequence, llvm::ArrayRef(result.labels));
        break;
      case PlanResult::Kind::kHidden:
        make<ir::ReadHiddenOp>(name, sequence);
        break;
    }
  }

  const Plan& plan_;
  mlir::OpBuilder builder_;
  mlir::Location location_;
  std::vector<Uses> uses_;
  std::vector<bool> is_mounted_;
  int32_t heads_ = 0;
};

}  // namespace

Plan plan_of(ir::PlanOp op) {
  Plan plan{.name = op.getPlanName().str()};
  const mlir::SymbolTable prefixes(op);
  llvm::DenseMap<Value, int32_t> nodes;
  int64_t mounted = 0;
  for (mlir::Operation& inner : *op.getBody()) {
    // The verifier has shown that a resumed sequence is that of its state.
    int32_t node = inner.getNumOperands() > 0 ? nodes.at(inner.getOperand(0)) : kNoNode;
    const auto add_result = [&](auto read, PlanResult::Kind kind) -> PlanResult& {
      return plan.results.emplace_back(read.getName().str(), kind, node);
    };
    llvm::TypeSwitch<mlir::Operation*>(&inner)
        .Case([&](ir::ExtendOp extend) { node = plan.add(node, piece_of(extend)); })
        .Case([&](ir::DraftOp draft) { node = plan.add(node, Piece::of(draft.getAfter().vec())); })
        .Case([&](ir::AcceptOp accept) {
          node = plan.add(node, Piece::of(accept.getTokens().vec()));
        })
        .Case([&](ir::MountOp mount) {
          check_limit("tokens", mounted += mount.getAt(), plan_limits::kTokens);
          const auto tokens = prefixes.lookup<ir::PrefixOp>(mount.getPrefix()).getTokens();
          node = plan.add(kNoNode, Piece::of(tokens.take_front(mount.getAt()).vec()));
          plan.nodes.back().is_head = true;
        })
        .Case([&](ir::ReadLogprobsOp read) {
          add_result(read, PlanResult::Kind::kLogprobs).from = nodes.at(read.getFrom());
        })
        .Case([&](ir::ReadLabelsOp read) {
          add_result(read, PlanResult::Kind::kLabels).labels = read.getLabels();
        })
        .Case([&](ir::ReadHiddenOp read) { add_result(read, PlanResult::Kind::kHidden); });
    for (const Value result : inner.getResults()) nodes[result] = node;
  }
  return plan;
}

void rewrite_as(ir::PlanOp op, const Plan& plan) {
  op.getBody()->clear();
  Writer(op, plan).write();
}

}  // namespace reprise
