#include "models/retrieval/retrieval.h"

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/requests/salt.h"
#include "models/scoring/request.h"

namespace reprise {

BoundPlan plan_of_sequences(const JsonFields& body, const ModelText& model, size_t count,
                            const std::function<std::vector<TokenId>(size_t)>& sequence,
                            PlanResult result) {
  if (count > kMaxRetrievalTexts) {
    fail("the request has {} texts; the limit is {}", grouped(static_cast<int64_t>(count)),
         grouped(kMaxRetrievalTexts));
  }
  Plan plan;
  PieceChecker limits;
  for (size_t i = 0; i < count; ++i) {
    result.name = text("text {}", i);
    result.node = plan.add(kNoNode, Piece::of(sequence(i)));
    limits.add(plan.nodes[result.node].piece);
    plan.results.push_back(result);
  }
  return {compile_plan(plan, tokenizer_of(model)), read_salt(body), {}, model.adapter_for(body)};
}

OrderedJson retrieval_usage(const PlanOutcome& outcome) {
  return {{"prompt_tokens", outcome.prompt_tokens},
          {"total_tokens", outcome.prompt_tokens},
          {"cached_tokens", outcome.cached_tokens},
          {"computed_tokens", outcome.computed_tokens}};
}

}  // namespace reprise
