#pragma once

#include "compiler/passes.h"
#include "runtime/plan/lowered_plan.h"
#include "runtime/program/program.h"

namespace reprise {

/// The program of a model whose arena is planned, fused or not. Refuses whatever the program's own
/// verifier refuses, such as an arena in which live values overlap.
Program emit(ir::ModelOp model, std::span<const LoweredPlan> plans, const Program* tower = nullptr);

/// The same for a vision tower, which returns only its embeddings.
Program emit_tower(ir::ModelOp tower);

}  // namespace reprise
