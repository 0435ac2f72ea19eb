#include "models/scoring/binding.h"

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/requests/salt.h"
#include "models/scoring/answer.h"
#include "models/scoring/captions.h"
#include "models/scoring/generating_plan.h"
#include "models/scoring/plan_files.h"
#include "runtime/plan/plan_file.h"

namespace reprise {
namespace {

BoundPlan bound_plan(const OrderedJson& body, const ModelText& model,
                     std::span<const LoweredPlan> plans) {
  const JsonFields fields(body, "");
  const TokenizerSource tokenizer = tokenizer_of(model);
  const bool is_own = fields.has("prompt") || fields.has("messages");
  if (is_own && fields.has("plan"))
    fields.refuse("plan", "a request with a prompt is its own plan");
  if (is_own || (plans.empty() && !fields.has("plan") && !fields.has("holes"))) {
    BoundPlan bound;
    LoweredPlan own = compile_plan(plan_of_request(body, model, &bound.images), tokenizer);
    const std::map<std::string, Piece> holes = read_holes(fields);
    bound.plan = bind_plan(std::move(own), holes, tokenizer);
    bound.captions = captions_of(body, holes);
    return bound;
  }
  for (const char* name :
       {"candidates", "questions", "labels", "hidden", "head", "tools", "chat_template_kwargs"}) {
    if (fields.has(name))
      fields.refuse(name, "a line without a prompt runs a compiled plan, which it cannot change");
  }
  const bool is_implied = plans.size() == 1 && !fields.has("plan");
  return bind_compiled(is_implied ? plans[0] : plan_named(plans, fields.string("plan", "")),
                       read_holes(fields), model);
}

}  // namespace

std::vector<LoweredPlan> plans_to_offer(std::span<const std::filesystem::path> paths,
                                        const ModelFiles& files, const ModelText& model,
                                        const Compiler& compiler) {
  std::vector<LoweredPlan> plans = compile_plan_files(paths, model, compiler);
  if (files.program)
    std::ranges::move(read_plans(files.program->root()), std::back_inserter(plans));
  return plans;
}

BoundPlan bind_compiled(const LoweredPlan& plan, const std::map<std::string, Piece>& holes,
                        const ModelText& model) {
  if (generates(plan)) {
    fail("the plan '{}' generates, since it has no candidates, questions, labels, hidden or head",
         printable(plan.name));
  }
  BoundPlan bound{bind_plan(plan, holes, tokenizer_of(model))};
  if (!plan.request.empty())
    bound.captions = captions_of(parse_ordered_json(plan.request, "the plan"), holes);
  return bound;
}

BoundPlan bind_request(const OrderedJson& body, const ModelText& model,
                       std::span<const LoweredPlan> plans, bool has_head) {
  BoundPlan bound = bound_plan(body, model, plans);
  if (!has_head && std::ranges::any_of(bound.plan.results, wants_head))
    fail("head needs ‹head› FILE");
  const JsonFields fields(body, "");
  bound.cache_salt = read_salt(fields);
  bound.adapter = model.adapter_for(fields);
  return bound;
}

}  // namespace reprise
