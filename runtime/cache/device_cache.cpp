#include "runtime/cache/device_cache.h"

#include "kernels/device/cpu/host.h"
#include "kernels/support/format.h"
#include "runtime/cache/disk/device_memory.h"
#include "runtime/cache/disk/disk_tier.h"
#include "runtime/cache/disk/folder_store.h"
#include "runtime/cache/disk/identity.h"
#include "runtime/program/mixers.h"
#include "runtime/support/hash.h"
#include "runtime/support/log.h"

namespace reprise {

/// The disk tier with what it stands on.
struct DeviceCache::Disk {
  Disk(DeviceCache& owner, disk::Folder folder, disk::TierSettings settings)
      : store(std::move(folder), /*yields_cpu=*/owner.device_.kind() == DeviceKind::kCpu),
        memory(owner.device_,
               [&owner](const Place& place) {
                 return place.is_in_ram ? owner.ram_.address_of(place.block->id)
                                        : owner.executor_.address_of(place.block->id);
               }),
        tier(store, owner.executor_.heap(), &memory, std::move(settings)) {}

  disk::FolderStore store;
  disk::DeviceMemory memory;
  disk::DiskTier tier;
};

ExecutorOptions with_cache(ExecutorOptions options, const CacheOptions& cache) {
  options.has_cache = cache.is_on;
  options.cache_bytes = cache.device_bytes;
  return options;
}

DeviceCache::DeviceCache(Device& device, const Program& program, Executor& executor,
                         const CacheOptions& options, const ModelSources& sources)
    : device_(device), executor_(executor), ram_(device, executor.heap().layout()) {
  if (!options.is_on) return;
  const uint64_t usual_ram = device.shares_host_memory() ? 0 : cpu::usable_memory() / 4;
  CacheSettings settings{.device_bytes = executor.cache_bytes(),
                         .ram_bytes = options.ram_bytes.value_or(usual_ram),
                         .ladder = options.ladder,
                         .shortest_match = options.shortest_match,
                         .model = text("{:016x}", hash_bytes(std::as_bytes(program.bytes()))),
                         .kv_format = name_of(mixers_of(program).attention.kv)};
  log_debug(text("the cache has {} on the device and {} of RAM", mebibytes(settings.device_bytes),
                 mebibytes(settings.ram_bytes)));
  if (device.kind() == DeviceKind::kCuda) ram_.pin_ahead_within(settings.ram_bytes);
  cache_.emplace(executor.heap(), std::move(settings), static_cast<Copier*>(this));
  if (!options.folder.empty()) open_disk(program, options, sources);
}

void DeviceCache::open_disk(const Program& program, const CacheOptions& options,
                            const ModelSources& sources) {
  disk::Folder folder(options.folder, /*creates=*/true);
  if (!folder.lock())
    return log_warning(
        text("another process is using the cache folder {}, so this one runs without it",
             options.folder.string()));
  if (const int64_t drafts = folder.remove_drafts(); drafts > 0)
    log_info(text("removed {} files of interrupted writes from {}", grouped(drafts),
                  options.folder.string()));
  disk::Identity identity;
  try {
    identity = disk::identity_of(program, device_, sources, folder);
  } catch (const Error& error) {
    return log_warning(text("{}, so this process runs without the cache folder", error.what()));
  }
  const uint64_t bytes = options.disk_bytes.value_or(kUsualDiskBytes);
  disk::TierSettings settings{.quota = {bytes - std::min(bytes, disk::kHashesBytes),
                                        options.disk_entries.value_or(kUsualDiskEntries)},
                              .always_restores = options.always_restores,
                              .identity = identity,
                              .released_identity = disk::released_identity_of(program, identity)};
  disk_ = std::make_unique<Disk>(*this, std::move(folder), std::move(settings));
  cache_->use_cold_store(disk_->tier);
}

DeviceCache::~DeviceCache() {
  // No copy may outlive the pinned memory. If the device has failed, none is running.
  try {
    if (cache_) cache_->clear();
    device_.synchronize();
  } catch (const Error& error) {
    log_debug(error.what());
  }
}

void DeviceCache::to_ram(BlockId device, BlockId ram, size_t bytes) {
  device_.copy_aside(ram_.address_of(ram), executor_.address_of(device), bytes);
}

std::function<bool()> DeviceCache::watch() {
  return [end = std::shared_ptr<Timestamp>(device_.stamp_copies())] { return end->is_reached(); };
}

void DeviceCache::to_device(BlockId ram, BlockId device, size_t bytes) {
  device_.copy_aside(executor_.address_of(device), ram_.address_of(ram), bytes);
}

}  // namespace reprise
