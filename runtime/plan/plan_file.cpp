#include "runtime/plan/plan_file.h"

#include "kernels/support/format.h"

namespace reprise {
namespace {

template <typename To, typename From>
std::vector<To> copy_of(const flatbuffers::Vector<From>* items) {
  return items != nullptr ? std::vector<To>(items->begin(), items->end()) : std::vector<To>();
}

// Tables may share their vectors, so a small file can stand for a huge plan.
class Reader {
 public:
  Plan read(const rpx::Plan& stored) {
    Plan plan{.name = text_of(stored.name())};
    for (const rpx::PlanNode* node : *stored.nodes()) {
      plan.nodes.push_back(
          {node->parent(),
           {static_cast<Piece::Kind>(node->kind()), numbers_of<TokenId>(node->tokens()),
            text_of(node->text()), numbers_of<int64_t>(node->plain())},
           node->is_head()});
    }
    for (const rpx::PlanResult* result : *stored.results()) {
      plan.results.push_back({text_of(result->name()),
                              static_cast<PlanResult::Kind>(result->kind()), result->node(),
                              result->from(), numbers_of<TokenId>(result->labels())});
    }
    validate(plan);
    return plan;
  }

 private:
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

}  // namespace

flatbuffers::Offset<rpx::Plan> write_plan(flatbuffers::FlatBufferBuilder& out, const Plan& plan) {
  std::vector<flatbuffers::Offset<rpx::PlanNode>> nodes;
  for (const auto& [parent, piece, is_head] : plan.nodes) {
    const auto tokens = out.CreateVector(piece.tokens);
    const auto words = out.CreateString(piece.text);
    const auto plain =
        out.CreateVector(std::vector<int32_t>(piece.plain.begin(), piece.plain.end()));
    nodes.push_back(rpx::CreatePlanNode(out, parent, static_cast<rpx::PieceKind>(piece.kind),
                                        tokens, words, plain, is_head));
  }
  std::vector<flatbuffers::Offset<rpx::PlanResult>> results;
  for (const PlanResult& result : plan.results) {
    const auto name = out.CreateString(result.name);
    results.push_back(rpx::CreatePlanResult(out, name, static_cast<rpx::ResultKind>(result.kind),
                                            result.node, result.from,
                                            out.CreateVector(result.labels)));
  }
  return rpx::CreatePlanDirect(out, plan.name.c_str(), &nodes, &results);
}

std::vector<Plan> read_plans(const rpx::Program& program) {
  std::vector<Plan> plans;
  Reader reader;
  for (uint32_t i = 0; i < flatbuffers::VectorLength(program.plans()); ++i) {
    within(text("plan {}", i), [&] { plans.push_back(reader.read(*program.plans()->Get(i))); });
  }
  return plans;
}

}  // namespace reprise
