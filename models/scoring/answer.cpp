#include "models/scoring/answer.h"

#include <algorithm>
#include <numeric>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "kernels/support/pinned_math.h"
#include "models/requests/json_output.h"

namespace reprise {
namespace {

OrderedJson numbers(std::span<const float> values) {
  OrderedJson list = OrderedJson::array();
  for (const float value : values) list.push_back(shortest(value));
  return list;
}

OrderedJson scores_of(const ResultValues& result) {
  OrderedJson each = numbers(result.values);
  double sum = 0;
  for (const OrderedJson& value : each) sum += value.get<double>();
  return {{"logprob", sum},
          {"probability", 0},
          {"tokens", result.tokens},
          {"token_logprobs", std::move(each)}};
}

/// Shares out a probability of 1 among the entries that have a logprob.
void add_probabilities(OrderedJson& list) {
  std::vector<OrderedJson*> rivals;
  double top = -std::numeric_limits<double>::infinity();
  for (OrderedJson& entry : list) {
    if (!entry.contains("logprob")) continue;
    rivals.push_back(&entry);
    top = std::max(top, entry["logprob"].get<double>());
  }
  std::vector<double> weights(rivals.size());
  std::ranges::transform(rivals, weights.begin(), [&](OrderedJson* entry) {
    return pinned::exp((*entry)["logprob"].get<double>() - top);
  });
  const double total = std::reduce(weights.begin(), weights.end());
  for (size_t i = 0; i < rivals.size(); ++i) (*rivals[i])["probability"] = weights[i] / total;
}

void add_all_probabilities(OrderedJson& answer) {
  for (const char* list : {"candidates", "results"}) {
    if (answer.contains(list)) add_probabilities(answer[list]);
  }
  if (!answer.contains("questions")) return;
  for (OrderedJson& question : answer["questions"]) add_all_probabilities(question);
}

OrderedJson labels_of(const ResultValues& result) {
  OrderedJson list = OrderedJson::array();
  for (size_t i = 0; i < result.tokens.size(); ++i) {
    list.push_back({{"id", result.tokens[i]}, {"logprob", shortest(result.values[i])}});
  }
  add_probabilities(list);
  return list;
}

size_t count_of(const OrderedJson& object, const char* list) {
  return object.contains(list) ? object[list].size() : 0;
}

/// Follows the "questions[i]." at the start of `name`. Results come in the order of the request, so
/// each is in the last question or in a new one.
OrderedJson& question_of(OrderedJson& answer, std::string_view& name, int32_t depth = 0) {
  const size_t count = count_of(answer, "questions");
  for (size_t index = std::max<size_t>(count, 1) - 1; index <= count && depth < kMaxJsonDepth;
       ++index) {
    const std::string step = text("questions[{}].", index);
    if (!name.starts_with(step)) continue;
    name.remove_prefix(step.size());
    return question_of(answer["questions"][index], name, depth + 1);
  }
  return answer;
}

void place(OrderedJson& answer, const PlanResult& result, const ResultValues& values,
           const std::optional<LinearHead>& head) {
  std::string_view name = result.name;
  OrderedJson& question = question_of(answer, name);
  OrderedJson fields;
  if (result.kind == PlanResult::Kind::kLogprobs) {
    fields = scores_of(values);
    if (name == text("candidates[{}]", count_of(question, "candidates")))
      return question["candidates"].push_back(std::move(fields));
  } else if (result.kind == PlanResult::Kind::kLabels) {
    fields["labels"] = labels_of(values);
  } else {
    fields["hidden"] = numbers(values.values);
    if (head) fields["head"] = numbers(head->apply(values.values));
  }
  if (const std::string key(name);
      result.kind != PlanResult::Kind::kLogprobs && fields.contains(key)) {
    question[key] = std::move(fields[key]);
    return;
  }
  OrderedJson& entry = question["results"].emplace_back(OrderedJson{{"name", name}});
  entry.update(fields);
}

}  // namespace

bool wants_head(const PlanResult& result) {
  return result.kind == PlanResult::Kind::kHidden &&
         (result.name == "head" || result.name.ends_with("].head"));
}

OrderedJson score_answer(const LoweredPlan& plan, const PlanOutcome& outcome,
                         const std::optional<LinearHead>& head) {
  OrderedJson answer = OrderedJson::object();
  for (size_t i = 0; i < plan.results.size(); ++i)
    place(answer, plan.results[i], outcome.results[i], head);
  add_all_probabilities(answer);
  answer["usage"] = {{"prompt_tokens", outcome.prompt_tokens},
                     {"cached_tokens", outcome.cached_tokens},
                     {"computed_tokens", outcome.computed_tokens}};
  return answer;
}

}  // namespace reprise
