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
    : device_(device), executor_(executor) {
  if (!options.is_on) return;
  // A CPU's device memory is RAM already.
  const uint64_t usual_ram = device.kind() == DeviceKind::kCuda ? cpu::usable_memory() / 4 : 0;
  CacheSettings settings{.device_bytes = executor.cache_bytes(),
                         .ram_bytes = options.ram_bytes.value_or(usual_ram),
                         .ladder = options.ladder,
                         .shortest_match = options.shortest_match,
                         .model = text("{:016x}", hash_bytes(std::as_bytes(program.bytes())))};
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

std::byte* DeviceCache::ram_address(BlockId block) {
  const BlockLayout& layout = executor_.heap().layout();
  const auto [slab, offset] = layout.locate(block);
  if (slab >= ram_slabs_.size()) ram_slabs_.resize(slab + 1);
  if (!ram_slabs_[slab]) ram_slabs_[slab] = device_.allocate_staging(layout.slab_bytes());
  return ram_slabs_[slab].get() + offset;
}

void DeviceCache::to_ram(BlockId device, BlockId ram, size_t bytes) {
  device_.copy_aside(ram_address(ram), executor_.blocks().at<std::byte>(device), bytes);
}

void DeviceCache::to_device(BlockId ram, BlockId device, size_t bytes) {
  device_.copy_aside(executor_.blocks().at<std::byte>(device), ram_address(ram), bytes);
}

}  // namespace reprise
