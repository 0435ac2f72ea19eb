#pragma once

// Each report is made as JSON, and the text and the graph are drawn from that.

#include "kernels/step/step_limits.h"
#include "models/loading/engine_options.h"
#include "models/text/plan_text.h"
#include "runtime/program/program.h"
#include "runtime/support/json.h"

namespace reprise {

OrderedJson program_report(const Program& program, const StepLimits& limits);
/// `verdict` stands between the summary and the kernels.
std::string program_text(const OrderedJson& report, const std::string& verdict);
/// 1234567 gives "1.23M", and 0 a dash.
std::string with_metric_prefix(double value);
/// The operations of both stages, joined where one reads what another wrote.
/// A module that several layers have alike is drawn once.
std::string program_dot(const Program& program);

/// The memory that `run` needs with `options`, and the context that fits their device.
OrderedJson memory_report(const Program& program, const EngineOptions& options);
std::string memory_text(const OrderedJson& report);

/// What a first replay would take, with `hole_tokens` tokens in each hole; for a recorded plan,
/// what it did take. Without a `tokenizer`, tokens are shown as ids.
OrderedJson plan_report(const LoweredPlan& plan, const Geometry& geometry, const StepLimits& limits,
                        int32_t hole_tokens, const std::optional<Tokenizer>& tokenizer);
std::string plan_text(const OrderedJson& report);
std::string plan_dot(const OrderedJson& report);

}  // namespace reprise
