#include "runtime/cache/device_cache.h"

#include "kernels/device/cpu/host.h"
#include "kernels/support/format.h"
#include "runtime/support/hash.h"
#include "runtime/support/log.h"

namespace reprise {

ExecutorOptions with_cache(ExecutorOptions options, const CacheOptions& cache) {
  options.has_cache = cache.is_on;
  options.cache_bytes = cache.device_bytes;
  return options;
}

DeviceCache::DeviceCache(Device& device, const Program& program, Executor& executor,
                         const CacheOptions& options)
    : device_(device), executor_(executor), ram_(device, executor.heap().layout()) {
  if (!options.is_on) return;
  // A CPU's device memory is RAM already.
  const uint64_t usual_ram = device.kind() == DeviceKind::kCuda ? cpu::usable_memory() / 4 : 0;
  CacheSettings settings{.device_bytes = executor.cache_bytes(),
                         .ram_bytes = options.ram_bytes.value_or(usual_ram),
                         .ladder = options.ladder,
                         .shortest_match = options.shortest_match,
                         .model = text("{:016x}", hash_bytes(std::as_bytes(program.bytes()))),
                         .kv_format = name_of(executor.geometry().attention.kv)};
  log_debug(text("the cache has {} on the device and {} of RAM", mebibytes(settings.device_bytes),
                 mebibytes(settings.ram_bytes)));
  cache_.emplace(executor.heap(), std::move(settings), static_cast<Copier*>(this));
}

DeviceCache::~DeviceCache() {
  // No copy may outlive the pinned memory. If the device has failed, none is running.
  try {
    cache_.reset();
    device_.synchronize();
  } catch (const Error& error) {
    log_debug(error.what());
  }
}

void DeviceCache::to_ram(BlockId device, BlockId ram, size_t bytes) {
  device_.copy_aside(ram_.address_of(ram), executor_.address_of(device), bytes);
}

void DeviceCache::to_device(BlockId ram, BlockId device, size_t bytes) {
  device_.copy_aside(executor_.address_of(device), ram_.address_of(ram), bytes);
}

}  // namespace reprise
