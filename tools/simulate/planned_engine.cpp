#include "tools/simulate/planned_engine.h"

#include "kernels/support/format.h"
#include "runtime/executor/step_memory.h"
#include "runtime/program/costs.h"
#include "runtime/support/log.h"

namespace reprise::simulate {
namespace {

uint64_t room_beside_weights(const Program& program, const DeviceOptions& options,
                             const Profile& profile) {
  // A profile's memory is net of what a GPU sets aside.
  const bool is_capped = options.memory_limit != 0;
  const uint64_t all = is_capped ? options.memory_limit : profile.device_bytes;
  const uint64_t taken = device_weight_bytes_of(program) +
                         (is_capped && profile.kind == DeviceKind::kCuda ? kGpuReservedBytes : 0);
  if (taken >= all) {
    fail("the weights take {}, and the device has {}; see --device-memory-mib and --weights",
         mebibytes(taken), mebibytes(all));
  }
  return all - taken;
}

}  // namespace

PlannedEngine::PlannedEngine(const Program& program, const EngineOptions& options,
                             const Profile& profile) {
  CacheOptions cache = options.cache;
  // --no-cache leaves the other policies their budget.
  cache.is_on = true;
  const MemorySizes sizes =
      expected_sizes(profile.kind, room_beside_weights(program, options.device, profile),
                     profile.host_bytes, program, with_cache(options.executor(), cache));
  if (sizes.cache_bytes > sizes.heap_bytes) {
    log_warning(text(
        "the device has only {} for sequences and the cache; --device-memory-mib plans for another",
        mebibytes(sizes.heap_bytes)));
  }
  const bool is_gpu = profile.kind == DeviceKind::kCuda;
  cache.is_on = options.cache.is_on;
  cache.device_bytes = sizes.cache_bytes;
  cache.ram_bytes = cache.ram_bytes.value_or(is_gpu ? profile.host_bytes / 4 : 0);
  if (!cache.folder.empty()) cache.disk_bytes = cache.disk_bytes.value_or(kUsualDiskBytes);

  const CostModel costs(Workload(program), profile, sizes.limits.rows);
  context = sizes.context;
  setting = {.geometry = program.geometry(),
             .mixers = mixers_of(program),
             .cache = std::move(cache),
             .limits = sizes.limits,
             .heap_bytes = sizes.heap_bytes,
             .runs_ahead = is_gpu,
             .disk_beats_reading =
                 [costs](uint64_t bytes, int32_t tokens) {
                   return at_gb_per_second(static_cast<double>(bytes),
                                           costs.gb_per_second(Tier::kDisk)) <
                          costs.request(tokens, 0).total();
                 },
             .clients = options.parallel > 1 ? options.parallel
                        : is_gpu             ? 64
                                             : 8};
}

void PlannedEngine::add_shared_tier(const CostModel& costs) {
  // A lookup that finds something mostly takes three, and the restore one.
  constexpr int64_t kRoundTrips = 4;
  setting.remote_beats_reading = [costs](uint64_t bytes, int32_t tokens) {
    return costs.fetch_ms({.from_remote = bytes, .round_trips = kRoundTrips}) <
           costs.request(tokens, 0).total();
  };
}

Setting PlannedEngine::with_one_tier(uint64_t bytes) const {
  Setting single = setting;
  single.cache.device_bytes = bytes;
  single.cache.ram_bytes = 0;
  single.cache.disk_bytes.reset();
  single.remote_beats_reading = nullptr;
  single.heap_bytes = Heap::kMaxBytes;
  return single;
}

}  // namespace reprise::simulate
