#include "runtime/plan/plan_file.h"

#include "kernels/support/format.h"
#include "runtime/plan/merge.h"

namespace reprise {
namespace {

template <typename To, typename From>
std::vector<To> copy_of(const flatbuffers::Vector<From>* items) {
  return items != nullptr ? std::vector<To>(items->begin(), items->end()) : std::vector<To>();
}

// Tables may share their vectors, so a small file can stand for a huge plan.
class Reader {
 public:
  LoweredPlan read(const rpx::Plan& stored) {
    LoweredPlan plan = stored.ops() != nullptr ? read_lowered(stored) : lower(read_tree(stored));
    verify(plan);
    plan.request = text_of(stored.request());
    return plan;
  }

 private:
  LoweredPlan read_lowered(const rpx::Plan& stored) {
    LoweredPlan plan{.name = text_of(stored.name()), .results = results_of(stored)};
    for (const rpx::PlanOp* op : *stored.ops()) {
      plan.add({static_cast<LoweredOp::Kind>(op->kind()), op->input(), op->pages(),
                piece_of(op->piece_kind(), *op), op->end(), op->is_stateless(), op->is_head()});
    }
    return plan;
  }

  Plan read_tree(const rpx::Plan& stored) {
    Plan plan{.name = text_of(stored.name()), .results = results_of(stored)};
    for (const rpx::PlanNode* node : *stored.nodes())
      plan.nodes.push_back({node->parent(), piece_of(node->kind(), *node), node->is_head()});
    validate(plan);
    // Format 1 left it to the runtime to merge, whatever the file held.
    return order_nodes(merge_prefixes(plan));
  }

  template <typename Table>
  Piece piece_of(rpx::PieceKind kind, const Table& table) {
    return {static_cast<Piece::Kind>(kind), numbers_of<TokenId>(table.tokens()),
            text_of(table.text()), numbers_of<int64_t>(table.plain())};
  }

  std::vector<PlanResult> results_of(const rpx::Plan& stored) {
    std::vector<PlanResult> results;
    for (const rpx::PlanResult* result : *stored.results()) {
      results.push_back({text_of(result->name()), static_cast<PlanResult::Kind>(result->kind()),
                         result->node(), result->from(), numbers_of<TokenId>(result->labels())});
    }
    return results;
  }

  void count(size_t bytes) { check_limit("bytes", bytes_ += bytes, 2 * plan_limits::kTextBytes); }

  std::string text_of(const flatbuffers::String* string) {
    count(string != nullptr ? string->size() : 0);
    return flatbuffers::GetString(string);
  }
  template <typename To>
  std::vector<To> numbers_of(const flatbuffers::Vector<int32_t>* numbers) {
    count(flatbuffers::VectorLength(numbers) * sizeof(int32_t));
    return copy_of<To>(numbers);
  }

  int64_t bytes_ = 0;
};

flatbuffers::Offset<rpx::PlanOp> write_op(flatbuffers::FlatBufferBuilder& out,
                                          const LoweredOp& op) {
  const Piece& piece = op.piece;
  const std::vector<int32_t> offsets(piece.plain.begin(), piece.plain.end());
  flatbuffers::Offset<flatbuffers::Vector<int32_t>> tokens;
  flatbuffers::Offset<flatbuffers::String> words;
  flatbuffers::Offset<flatbuffers::Vector<int32_t>> plain;
  if (!piece.tokens.empty()) tokens = out.CreateVector(piece.tokens);
  if (!piece.text.empty()) words = out.CreateString(piece.text);
  if (!offsets.empty()) plain = out.CreateVector(offsets);
  return rpx::CreatePlanOp(out, static_cast<rpx::PlanOpKind>(op.kind), op.input, op.pages,
                           static_cast<rpx::PieceKind>(piece.kind), tokens, words, plain, op.end,
                           op.is_stateless, op.is_head);
}

}  // namespace

flatbuffers::Offset<rpx::Plan> write_plan(flatbuffers::FlatBufferBuilder& out,
                                          const LoweredPlan& plan) {
  std::vector<flatbuffers::Offset<rpx::PlanOp>> ops;
  ops.reserve(plan.ops.size());
  for (const LoweredOp& op : plan.ops) ops.push_back(write_op(out, op));
  std::vector<flatbuffers::Offset<rpx::PlanResult>> results;
  for (const PlanResult& result : plan.results) {
    const auto name = out.CreateString(result.name);
    results.push_back(rpx::CreatePlanResult(out, name, static_cast<rpx::ResultKind>(result.kind),
                                            result.node, result.from,
                                            out.CreateVector(result.labels)));
  }
  const std::vector<flatbuffers::Offset<rpx::PlanNode>> no_nodes;
  return rpx::CreatePlanDirect(out, plan.name.c_str(), &no_nodes, &results, &ops,
                               plan.request.empty() ? nullptr : plan.request.c_str());
}

std::vector<LoweredPlan> read_plans(const rpx::Program& program) {
  std::vector<LoweredPlan> plans;
  Reader reader;
  for (uint32_t i = 0; i < flatbuffers::VectorLength(program.plans()); ++i) {
    within(text("plan {}", i), [&] { plans.push_back(reader.read(*program.plans()->Get(i))); });
  }
  return plans;
}

}  // namespace reprise
