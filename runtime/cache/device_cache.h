#pragma once

#include "runtime/cache/model_sources.h"
#include "runtime/cache/prefix_cache.h"
#include "runtime/executor/executor.h"
#include "runtime/executor/pinned_slabs.h"

namespace reprise {

struct CacheOptions {
  bool is_on = true;
  /// Each budget's default comes from the free memory.
  std::optional<uint64_t> device_bytes;
  std::optional<uint64_t> ram_bytes;
  Ladder ladder;
  int32_t shortest_match = 1;
  /// Without it there is no disk tier.
  std::filesystem::path folder;
  std::optional<uint64_t> disk_bytes;
  std::optional<int64_t> disk_entries;
  bool always_restores = false;
  /// The shared tier's s3:// address. Without it there is none.
  std::string remote;
  int32_t remote_timeout_ms = 2000;
};

inline constexpr uint64_t kUsualDiskBytes = uint64_t{32} << 30;
inline constexpr int64_t kUsualDiskEntries = 100'000;

/// Makes the executor's heap large enough for the cache too.
ExecutorOptions with_cache(ExecutorOptions options, const CacheOptions& cache);

/// A PrefixCache over an executor's heap, with pinned memory as its RAM tier.
class DeviceCache final : private Copier {
 public:
  DeviceCache(Device& device, const Program& program, Executor& executor,
              const CacheOptions& options, const ModelSources& sources = {});
  /// Saves what the cold tiers lack, and waits for them.
  ~DeviceCache() override;

  /// Null if the cache is off.
  PrefixCache* get() { return cache_ ? &*cache_ : nullptr; }

 private:
  struct Cold;

  void open_cold_tiers(const Program& program, const CacheOptions& options,
                       const ModelSources& sources);
  void to_ram(BlockId device, BlockId ram, size_t bytes) override;
  void to_device(BlockId ram, BlockId device, size_t bytes) override;
  void join() override { device_.join_copies(); }
  std::function<bool()> watch() override;
  void prepare() override { ram_.prepare(); }
  bool is_ready() const override { return ram_.is_ready(); }

  Device& device_;
  Executor& executor_;
  PinnedSlabs ram_;
  std::unique_ptr<Cold> cold_;
  std::optional<PrefixCache> cache_;
};

}  // namespace reprise
