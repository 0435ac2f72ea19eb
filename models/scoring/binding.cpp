#include "models/scoring/binding.h"

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/requests/salt.h"
#include "models/scoring/answer.h"
#include "models/scoring/plan_files.h"
#include "runtime/plan/plan_file.h"

namespace reprise {
namespace {

LoweredPlan bound_plan(const OrderedJson& body, const ModelText& model,
                       std::span<const LoweredPlan> plans, std::vector<PlacedImage>& images) {
  const JsonFields fields(body, "");
  const TokenizerSource tokenizer = tokenizer_of(model);
  const bool is_own = fields.has("prompt") || fields.has("messages");
  if (is_own && fields.has("plan"))
    fields.refuse("plan", "a request with a prompt is its own plan");
  if (is_own || (plans.empty() && !fields.has("plan") && !fields.has("holes"))) {
    return bind_plan(compile_plan(plan_of_request(body, model, &images), tokenizer),
                     read_holes(fields), tokenizer);
  }
  for (const char* name :
       {"candidates", "questions", "labels", "hidden", "head", "tools", "chat_template_kwargs"}) {
    if (fields.has(name))
      fields.refuse(name, "a line without a prompt runs a compiled plan, which it cannot change");
  }
  const bool is_implied = plans.size() == 1 && !fields.has("plan");
  return bind_plan(is_implied ? plans[0] : plan_named(plans, fields.string("plan", "")),
                   read_holes(fields), tokenizer);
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

BoundPlan bind_request(const OrderedJson& body, const ModelText& model,
                       std::span<const LoweredPlan> plans, bool has_head) {
  std::vector<PlacedImage> images;
  LoweredPlan plan = bound_plan(body, model, plans, images);
  if (!has_head && std::ranges::any_of(plan.results, wants_head)) fail("head needs ‹head› FILE");
  const JsonFields fields(body, "");
  return {std::move(plan), read_salt(fields), std::move(images), model.adapter_for(fields)};
}

}  // namespace reprise
