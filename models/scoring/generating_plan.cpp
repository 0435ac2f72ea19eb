#include "models/scoring/generating_plan.h"

#include "kernels/support/format.h"
#include "models/scoring/request.h"
#include "runtime/support/work_meter.h"

namespace reprise {
namespace {

// The chat template sees the values, so the prompt is that of the request as if written out.
void fill_messages(OrderedJson& messages, const std::map<std::string, Piece>& values) {
  const auto fill = [&](OrderedJson& part) {
    if (!part.contains("hole")) return;
    const std::string name = JsonFields(part, "").string("hole");
    const auto value = values.find(name);
    if (value == values.end()) fail("the hole '{}' has no value", printable(name));
    if (value->second.is_tokens())
      fail("the hole '{}' is in a message, so its value must be text", printable(name));
    WorkMeter::charge(value->second.text.size());
    part = value->second.text;
  };
  for (OrderedJson& message : messages) {
    if (!message.contains("content")) continue;
    OrderedJson& content = message["content"];
    fill(content);
    if (!content.is_array()) continue;
    for (OrderedJson& part : content) fill(part);
  }
}

FilledPlan filled(const LoweredPlan& plan, const std::map<std::string, Piece>& values,
                  const ModelText& model) {
  FilledPlan result{parse_ordered_json(plan.request, "the plan")};
  for (const LoweredOp& op : plan.ops) {
    if (!op.piece.is_tokens()) break;
    result.head.insert(result.head.end(), op.piece.tokens.begin(), op.piece.tokens.end());
  }
  if (JsonFields(result.body, "the plan: ").has("messages")) {
    // It refuses a value too many or too few, and too much text.
    fill_holes(tree_of(plan), values);
    fill_messages(result.body["messages"], values);
  } else {
    const Plan bound = tree_of(bind_plan(plan, values, tokenizer_of(model)));
    result.body["prompt"] = tokens_between(bound, kNoNode, bound.results[0].node);
  }
  return result;
}

}  // namespace

bool generates(const LoweredPlan& plan) {
  return !plan.request.empty() && plan.results.size() == 1 && plan.results[0].name == kAnswerResult;
}

void FilledPlan::mark_head(TextRequest& request) const {
  const std::vector<TokenId>& prompt = request.generation.prompt;
  const auto end = static_cast<int32_t>(std::ranges::mismatch(head, prompt).in1 - head.begin());
  std::vector<int32_t>& boundaries = request.generation.boundaries;
  if (end > 0 && end < std::ssize(prompt) && !std::ranges::binary_search(boundaries, end))
    boundaries.insert(std::ranges::lower_bound(boundaries, end), end);
}

std::optional<FilledPlan> fill_plan(const OrderedJson& line, const ModelText& model,
                                    std::span<const LoweredPlan> plans) {
  const JsonFields fields(line, "");
  if (fields.has("prompt") || fields.has("messages") || fields.has("input") ||
      !(fields.has("plan") || fields.has("holes")))
    return std::nullopt;
  if (plans.empty()) fail("the request has no prompt, and no plan is loaded; see ‹plan›");
  const bool is_implied = !fields.has("plan") && std::ranges::count_if(plans, generates) == 1;
  const LoweredPlan& plan = is_implied ? *std::ranges::find_if(plans, generates)
                            : plans.size() == 1 && !fields.has("plan")
                                ? plans[0]
                                : plan_named(plans, fields.string("plan", ""));
  if (!generates(plan)) fail("the plan '{}' scores, and does not generate", printable(plan.name));
  FilledPlan result = filled(plan, read_holes(fields), model);
  // This name would go before the line's.
  if (fields.has("max_tokens")) result.body.erase("max_completion_tokens");
  for (const auto& field : line.items()) {
    if (!field.value().is_null() && field.key() != "holes")
      result.body[field.key()] = field.value();
  }
  return result;
}

void check_generating_plan(const LoweredPlan& plan, const ModelText& model) {
  std::map<std::string, Piece> values;
  for (const std::string& name : plan.holes())
    values[name] = model.tokenizer() ? Piece::of(std::string("x")) : Piece::of(std::vector{0});
  read_request({filled(plan, values, model).body, ""}, model);
}

}  // namespace reprise
