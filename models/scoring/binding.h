#pragma once

#include "models/loading/model_files.h"
#include "models/text/model_text.h"
#include "runtime/plan/bound_plan.h"

namespace reprise {

/// The plans in files, and then a program's, so that the former hide any of the same name.
std::vector<LoweredPlan> plans_to_offer(std::span<const std::filesystem::path> paths,
                                        const ModelFiles& files, const ModelText& model,
                                        const Compiler& compiler);

/// A compiled plan with its holes filled. Refuses one that generates.
BoundPlan bind_compiled(const LoweredPlan& plan, const std::map<std::string, Piece>& holes,
                        const ModelText& model);

/// A request's own plan, or the one of `plans` that it names, with its holes filled.
BoundPlan bind_request(const OrderedJson& body, const ModelText& model,
                       std::span<const LoweredPlan> plans, bool has_head);

}  // namespace reprise
