#include "runtime/cache/device_cache.h"

#include "kernels/device/cpu/host.h"
#include "kernels/support/format.h"
#include "runtime/cache/disk/device_memory.h"
#include "runtime/cache/disk/disk_tier.h"
#include "runtime/cache/disk/folder_store.h"
#include "runtime/cache/disk/identity.h"
#include "runtime/cache/shared/fingerprint.h"
#include "runtime/cache/shared/s3_store.h"
#include "runtime/cache/shared/shared_tier.h"
#include "runtime/program/mixers.h"
#include "runtime/support/hash.h"
#include "runtime/support/log.h"

namespace reprise {

namespace {

/// Returns nothing if there is none, or another process has it.
std::optional<disk::Folder> take_folder(const std::filesystem::path& path) {
  if (path.empty()) return std::nullopt;
  disk::Folder folder(path, /*creates=*/true);
  if (!folder.lock()) {
    log_warning(text("another process is using the cache folder {}, so this one runs without it",
                     path.string()));
    return std::nullopt;
  }
  if (const int64_t drafts = folder.remove_drafts(); drafts > 0)
    log_info(
        text("removed {} files of interrupted writes from {}", grouped(drafts), path.string()));
  return folder;
}

}  // namespace

/// The tiers below RAM, with what they stand on.
struct DeviceCache::Cold {
  explicit Cold(DeviceCache& cache)
      : owner(cache), memory(owner.device_, [&cache](const Place& place) {
          return place.is_in_ram ? cache.ram_.address_of(place.block->id)
                                 : cache.executor_.address_of(place.block->id);
        }) {}

  ColdStore& open_disk(disk::Folder own, const Program& program, const CacheOptions& options,
                       const disk::Identity& identity) {
    const uint64_t bytes = options.disk_bytes.value_or(kUsualDiskBytes);
    return disk_tier.emplace(
        folder.emplace(std::move(own), yields_cpu()), owner.executor_.heap(), &memory,
        disk::TierSettings{.quota = {bytes - std::min(bytes, disk::kHashesBytes),
                                     options.disk_entries.value_or(kUsualDiskEntries)},
                           .always_restores = options.always_restores,
                           .identity = identity,
                           .released_identity = disk::released_identity_of(program, identity)});
  }

  ColdStore& open_shared(const CacheOptions& options, disk::Identity identity) {
    bucket.emplace(shared::S3Settings(options.remote));
    identity.emplace_back("arithmetic", shared::arithmetic_fingerprint(owner.executor_));
    identity.emplace_back("format", std::to_string(shared::kObjectVersion));
    log_info(text("the shared tier is {}/{}", bucket->location(), shared::folder_of(identity)));
    return shared_tier.emplace(
        *bucket, owner.executor_.heap(), &memory,
        shared::SharedSettings{.identity = std::move(identity),
                               .timeout = std::chrono::milliseconds(options.remote_timeout_ms),
                               .always_restores = options.always_restores,
                               .yields_cpu = yields_cpu()});
  }

  bool yields_cpu() const { return owner.device_.kind() == DeviceKind::kCpu; }

  DeviceCache& owner;
  disk::DeviceMemory memory;
  std::optional<disk::FolderStore> folder;
  std::optional<disk::DiskTier> disk_tier;
  std::optional<shared::S3Store> bucket;
  std::optional<shared::SharedTier> shared_tier;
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
  open_cold_tiers(program, options, sources);
}

void DeviceCache::open_cold_tiers(const Program& program, const CacheOptions& options,
                                  const ModelSources& sources) {
  std::optional<disk::Folder> folder = take_folder(options.folder);
  if (!folder && options.remote.empty()) return;
  disk::Identity identity;
  try {
    identity = disk::identity_of(program, device_, sources, folder ? &*folder : nullptr);
  } catch (const Error& error) {
    return log_warning(text("{}, so this process runs without {}", error.what(),
                            options.remote.empty() ? "the cache folder" : "a tier below RAM"));
  }
  cold_ = std::make_unique<Cold>(*this);
  if (folder)
    cache_->use_cold_store(cold_->open_disk(std::move(*folder), program, options, identity));
  if (!options.remote.empty()) cache_->use_cold_store(cold_->open_shared(options, identity));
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
