#pragma once

#include "runtime/plan/bound_plan.h"
#include "runtime/support/json.h"

namespace reprise {

/// The text of the request's candidates and labels, with `holes` filled, and its questions' names.
std::vector<Caption> captions_of(const OrderedJson& request,
                                 const std::map<std::string, Piece>& holes);

/// Each comes first in its object. One that has no place in the answer is left out.
void add_captions(OrderedJson& answer, std::span<const Caption> captions);

}  // namespace reprise
