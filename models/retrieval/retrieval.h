#pragma once

// Embeddings and reranking. Each body becomes one plan, so what its texts share is read once.

#include <functional>

#include "models/retrieval/declaration.h"
#include "models/text/model_text.h"
#include "runtime/plan/bound_plan.h"

namespace reprise {

/// The most texts in one body.
inline constexpr size_t kMaxRetrievalTexts = 2048;

/// A plan to run, and what words its answer.
struct ScoringCall {
  BoundPlan bound;
  /// It takes an outcome without an error.
  std::function<OrderedJson(const PlanOutcome&)> word;
};

struct RetrievalModel {
  const ModelText& text;
  /// It must outlive the call.
  const RetrievalDeclaration& declared;
  int32_t hidden_width;
  /// For answers to bodies that name no model.
  std::string name;
};

/// A body of OpenAI's /v1/embeddings.
ScoringCall read_embeddings(const OrderedJson& body, const RetrievalModel& model);
/// A body of /v1/rerank, as Cohere, Jina and vLLM have it.
ScoringCall read_reranking(const OrderedJson& body, const RetrievalModel& model);

/// The plan of one result like `result` at the end of each of `count` sequences.
BoundPlan plan_of_sequences(const JsonFields& body, const ModelText& model, size_t count,
                            const std::function<std::vector<TokenId>(size_t)>& sequence,
                            PlanResult result);
OrderedJson retrieval_usage(const PlanOutcome& outcome);

}  // namespace reprise
