#pragma once

// Between a plan as the runtime holds it and as the passes see it.

#include "ir/plan_ops.h"
#include "runtime/plan/plan.h"

namespace reprise {

/// Of a verified plan, lowered or not.
Plan plan_of(ir::PlanOp op);

/// Replaces the operations of `op`. Every fork becomes a `split`.
void rewrite_as(ir::PlanOp op, const Plan& plan);

}  // namespace reprise
