#include "models/loading/memory_planner.h"

#include <algorithm>
#include <ranges>

#include "kernels/device/cpu/host.h"
#include "kernels/support/format.h"
#include "runtime/program/program_generated.h"
#include "runtime/program/weight_bytes.h"

namespace reprise {
namespace {

uint64_t host_bytes_for_experts(const ExpertSizes& experts) {
  // Pinned memory cannot be swapped out, so the process and the system need some beside it.
  constexpr uint64_t kMostSpare = uint64_t{2} << 30;
  return experts.bytes() + std::min(experts.bytes() / 8, kMostSpare);
}

}  // namespace

MemoryPlanner::MemoryPlanner(const Program& program, const EngineOptions& options, DeviceKind kind,
                             const Device* device)
    : program_(program),
      options_(with_cache(options.executor(), options.cache)),
      kind_(kind),
      device_(device),
      host_bytes_(cpu::usable_memory()),
      experts_(expected_expert_sizes(program)),
      reads_tables_in_(options.reads_ngram_table_in) {
  if (options.expert_cache && experts_.layers == 0)
    fail("‹expert_cache› is for a mixture of experts, which this model is not");
  // A server may leave its number of sequences open.
  options_.runs = options_.sequences = std::max(options.parallel, 1);
}

bool MemoryPlanner::may_put_experts_on_host() const {
  return experts_.layers > 0 &&
         (device_ != nullptr ? !device_->shares_host_memory() : kind_ == DeviceKind::kCuda);
}

bool MemoryPlanner::puts_experts_on_host(uint64_t limit, int32_t context) const {
  if (options_.expert_cache) return *options_.expert_cache < experts_.count();
  // An agent needs this much. Experts that leave less are better kept in a cache.
  constexpr int32_t kUsefulContext = 32768;
  const int32_t wanted =
      context != 0 ? context : std::min(kUsefulContext, program_.geometry().max_positions);
  if (!may_put_experts_on_host() || fits(limit, wanted, false)) return false;
  const bool can_be_cached =
      fits(limit, context, true) && host_bytes_for_experts(experts_) <= host_bytes_;
  return can_be_cached || !fits(limit, context, false);
}

WeightPlacement MemoryPlanner::placement(uint64_t limit, int32_t context) const {
  const bool is_on_host = puts_experts_on_host(limit, context);
  const uint64_t for_experts = is_on_host ? host_bytes_for_experts(experts_) : 0;
  const uint64_t table = table_bytes_of(program_);
  // Random values have no file.
  const bool needs_table =
      table > 0 && (reads_tables_in_.value_or(false) || program_.root().random_weights());
  if (const uint64_t needed = for_experts + (needs_table ? table : 0); needed > host_bytes_) {
    const char* purpose = !needs_table ? "the experts, which do not fit the device"
                          : is_on_host ? "the experts and the n-gram table"
                                       : "the n-gram table";
    throw OutOfMemory(text("not enough host memory for {}: {} needed, {} MiB left", purpose,
                           mebibytes(needed), grouped(host_bytes_ >> 20)));
  }
  const bool is_shared = device_ != nullptr && device_->shares_host_memory();
  const uint64_t taken = std::max(for_experts, is_shared ? weight_bytes_of(program_) : 0);
  // The cache takes a quarter of what is left.
  return {is_on_host, reads_tables_in_.value_or(taken + table / 3 * 4 <= host_bytes_)};
}

MemorySizes MemoryPlanner::sizes(uint64_t limit, int32_t context) const {
  return sizes(limit, context, placement(limit, context).has_experts_on_host);
}

MemorySizes MemoryPlanner::sizes(uint64_t limit, int32_t context, bool has_experts_on_host) const {
  speculation_of(kind_, program_, options_.spec, options_.drafter);
  // A device pads the rows of a matrix, and a context that is promised must fit.
  constexpr uint64_t kPaddingBytes = 256 << 10;
  const ExpertSizes cached = has_experts_on_host ? experts_ : ExpertSizes();
  const uint64_t weights = device_weight_bytes_of(program_) - cached.bytes() + kPaddingBytes;
  const uint64_t available = limit - std::min(limit, reserved_bytes());
  if (weights > available) {
    throw OutOfMemory(text("not enough memory for the weights{}: {} needed, {} MiB left",
                           has_experts_on_host ? " beside the experts" : "", mebibytes(weights),
                           grouped(available >> 20)));
  }
  ExecutorOptions options = options_;
  options.context = context;
  return expected_sizes(kind_, available - weights,
                        host_bytes_ - std::min(host_bytes_, cached.bytes()), program_, options,
                        device_, cached);
}

bool MemoryPlanner::fits(uint64_t limit, int32_t context, bool has_experts_on_host) const {
  try {
    sizes(limit, context, has_experts_on_host);
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::optional<uint64_t> MemoryPlanner::least_limit(int32_t context,
                                                   bool has_experts_on_host) const {
  const auto limits = std::views::iota(int32_t{1}, INT32_MAX);
  const auto least = std::ranges::partition_point(limits, [&](uint64_t mebibytes) {
    return !fits(mebibytes << 20, context, has_experts_on_host);
  });
  if (least == limits.end()) return std::nullopt;
  return static_cast<uint64_t>(*least) << 20;
}

int32_t MemoryPlanner::longest_context(uint64_t limit) const {
  const auto contexts = std::views::iota(1, program_.geometry().max_positions + 1);
  const auto too_long = std::ranges::partition_point(contexts, [&](int32_t context) {
    const bool is_on_host = puts_experts_on_host(limit, context);
    return fits(limit, context, is_on_host) &&
           (!is_on_host || host_bytes_for_experts(experts_) <= host_bytes_);
  });
  return static_cast<int32_t>(too_long - contexts.begin());
}

void require_fit(const Program& program, const EngineOptions& options) {
  const std::unique_ptr<Device> device = open_device(options.device);
  const MemoryPlanner planner(program, options, device->kind(), device.get());
  planner.sizes(planner.present_limit(), options.context);
}

}  // namespace reprise
