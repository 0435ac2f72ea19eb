#include <set>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/loading/memory_planner.h"
#include "runtime/support/log.h"
#include "tools/inspect/reports.h"
#include "tools/output.h"

namespace reprise {
namespace {

/// A limit without a device stands for a GPU of that size, whether or not there is one here.
DeviceKind planned_kind(const DeviceOptions& options) {
  if (options.kind != DeviceKind::kAuto) return options.kind;
  return options.memory_limit != 0 || why_no_cuda().empty() ? DeviceKind::kCuda : DeviceKind::kCpu;
}

std::unique_ptr<Device> device_at_hand(DeviceOptions options) {
  options.kind = planned_kind(options);
  try {
    return open_device(options);
  } catch (const Error& error) {
    log_debug(error.what());
    return nullptr;
  }
}

std::set<int32_t> contexts_to_show(int32_t most, int32_t asked) {
  return {std::min(4096, most), std::min(32768, most), asked > 0 ? std::min(asked, most) : most,
          most};
}

OrderedJson fit_report(const MemoryPlanner& planner, uint64_t limit, int32_t context) {
  OrderedJson fit = {{"bytes", limit}, {"longest_context", planner.longest_context(limit)}};
  try {
    const MemorySizes sizes = planner.sizes(limit, context);
    fit.update({{"runs", true}, {"context", sizes.context}, {"step_rows", sizes.limits.rows}});
    if (sizes.experts.sizes.layers > 0)
      fit.update({{"cached_experts", sizes.experts.count}, {"split", describe_split(sizes)}});
  } catch (const Error& error) {
    fit.update({{"runs", false}, {"refusal", with_flags(error.what())}});
  }
  return fit;
}

std::string fit_text(const OrderedJson& fit, const char* device) {
  const std::string place =
      text("{} with {} MiB", device, grouped(fit["bytes"].get<int64_t>() >> 20));
  if (!fit["runs"])
    return text("It does not run on {}: {}.\n", place, fit["refusal"].get<std::string>());
  const std::string longer =
      fit["longest_context"] > fit["context"]
          ? text("; --context can be up to {}", grouped(fit["longest_context"]))
          : "";
  return text("It runs on {}: a context of {} in steps of {} rows{}.\n{}", place,
              grouped(fit["context"]), grouped(fit["step_rows"]), longer,
              fit.contains("split") ? text("There {}.\n", fit["split"].get<std::string>()) : "");
}

}  // namespace

OrderedJson memory_report(const Program& program, const EngineOptions& options) {
  const DeviceKind kind = planned_kind(options.device);
  if (kind == DeviceKind::kCpu && options.kv_resident != 0)
    fail("--kv-resident is for a GPU; --device-memory-mib plans for one");
  const std::unique_ptr<Device> device = device_at_hand(options.device);
  const MemoryPlanner planner(program, options, kind, device.get());
  OrderedJson report = {{"device", kind == DeviceKind::kCuda ? "cuda" : "cpu"},
                        {"reserved_bytes", planner.reserved_bytes()},
                        {"counts_workspaces", device != nullptr || kind == DeviceKind::kCpu},
                        {"needs", OrderedJson::array()}};
  for (const int32_t context :
       contexts_to_show(program.geometry().max_positions, options.context)) {
    const std::optional<uint64_t> least = planner.least_limit(context);
    if (!least) continue;
    OrderedJson& need =
        report["needs"].emplace_back(OrderedJson{{"context", context}, {"bytes", *least}});
    if (!planner.may_put_experts_on_host()) continue;
    if (const std::optional<uint64_t> less =
            planner.least_limit(context, /*has_experts_on_host=*/true);
        less && *less < *least)
      need["bytes_with_experts_on_host"] = *less;
  }
  const uint64_t limit = options.device.memory_limit;
  if (limit != 0 || device)
    report["fit"] =
        fit_report(planner, limit != 0 ? limit : planner.present_limit(), options.context);
  return report;
}

std::string memory_text(const OrderedJson& report) {
  const char* device = report["device"] == "cuda" ? "a GPU" : "the CPU";
  std::string out =
      report.contains("fit")
          ? fit_text(report["fit"], device)
          : "It runs on a GPU; --device-memory-mib N says what fits one of that size.\n";
  for (const OrderedJson& need : report["needs"]) {
    out += text("  a context of {:>9} needs {:>11}", grouped(need["context"]),
                mebibytes(need["bytes"]));
    if (const auto less = need.find("bytes_with_experts_on_host"); less != need.end())
      out += text(", or at least {} with the experts in host memory", mebibytes(*less));
    out += '\n';
  }
  if (!report["counts_workspaces"])
    out += "With no GPU here to ask, these figures leave out its kernels' workspaces.\n";
  return out;
}

}  // namespace reprise
