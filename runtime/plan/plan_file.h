#pragma once

// Plans as a program file holds them.

#include "runtime/plan/plan.h"
#include "runtime/program/program_generated.h"

namespace reprise {

flatbuffers::Offset<rpx::Plan> write_plan(flatbuffers::FlatBufferBuilder& out, const Plan& plan);

/// Refuses a plan that is not valid.
std::vector<Plan> read_plans(const rpx::Program& program);

}  // namespace reprise
