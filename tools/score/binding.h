#pragma once

#include "runtime/plan/rounds.h"
#include "tools/loaded_model.h"
#include "tools/model_text.h"

namespace reprise {

/// The plans in files, and then a program's, so that the former hide any of the same name.
std::vector<Plan> plans_to_offer(std::span<const std::filesystem::path> paths,
                                 const ModelFiles& files, const ModelText& model);

/// A request's own plan, or the one of `plans` that it names, with its holes filled.
BoundPlan bind_request(const OrderedJson& body, const ModelText& model, std::span<const Plan> plans,
                       bool has_head);

}  // namespace reprise
