#include "models/scoring/plan_files.h"

#include <set>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/requests/json_output.h"
#include "models/scoring/generating_plan.h"
#include "runtime/support/files.h"

namespace reprise {
namespace {

PlanInFile read_json_plan(const std::filesystem::path& path, const ModelText& model) {
  const OrderedJson body =
      parse_ordered_json(read_text_file(path, plan_limits::kTextBytes), path.string());
  Plan plan;
  within(path.string(), [&] {
    plan = plan_of_file(body, model);
    plan.name = JsonFields(body, "").string("name", path.stem().string());
  });
  return {std::move(plan), /*is_ir=*/false, as_text(body)};
}

}  // namespace

const std::string& PlanInFile::name() const {
  return std::visit([](const auto& each) -> const std::string& { return each.name; }, plan);
}

std::vector<PlanInFile> read_plan_files(std::span<const std::filesystem::path> paths,
                                        const ModelText& model, const Compiler& compiler) {
  std::vector<PlanInFile> plans;
  std::set<std::string> names;
  for (const std::filesystem::path& path : paths) {
    const size_t first = plans.size();
    if (path.extension() == ".mlir") {
      for (ParsedPlan& plan : compiler.parse_plans(path))
        plans.push_back({std::move(plan), /*is_ir=*/true});
    } else {
      plans.push_back(read_json_plan(path, model));
    }
    for (const PlanInFile& plan : std::span(plans).subspan(first)) {
      const std::string& name = plan.name();
      if (!names.insert(name).second)
        fail("{}: there is a plan named '{}' already", path.string(), printable(name));
    }
  }
  return plans;
}

LoweredPlan compile_plan(PlanInFile found, const TokenizerSource& tokenizer,
                         const Compiler& compiler) {
  if (auto* lowered = std::get_if<LoweredPlan>(&found.plan)) return std::move(*lowered);
  const Plan& written = std::get<Plan>(found.plan);
  if (found.is_ir) return compiler.run_plan_passes(written, tokenizer);
  LoweredPlan plan = compile_plan(written, tokenizer);
  plan.request = std::move(found.request);
  return plan;
}

std::vector<LoweredPlan> compile_plan_files(std::span<const std::filesystem::path> paths,
                                            const ModelText& model, const Compiler& compiler) {
  std::vector<LoweredPlan> plans;
  for (PlanInFile& found : read_plan_files(paths, model, compiler)) {
    within("the plan " + printable(found.name()), [&] {
      plans.push_back(compile_plan(std::move(found), tokenizer_of(model), compiler));
      if (generates(plans.back())) check_generating_plan(plans.back(), model);
    });
  }
  return plans;
}

}  // namespace reprise
