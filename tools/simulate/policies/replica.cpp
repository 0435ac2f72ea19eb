// Reprise's own scheduler, cache, cold tiers, packer and heap, over a runner that launches nothing
// and a store that writes nothing.

#include "tools/simulate/policies/replica.h"

#include <algorithm>
#include <optional>
#include <string>

#include "runtime/cache/disk/disk_tier.h"
#include "runtime/cache/disk/identity.h"
#include "runtime/cache/disk/ledger_store.h"
#include "runtime/cache/prefix_cache.h"
#include "runtime/cache/shared/shared_tier.h"
#include "runtime/scheduler/dry_runner.h"
#include "runtime/scheduler/scheduler.h"

namespace reprise::simulate {
namespace {

class CountingCopier final : public Copier {
 public:
  explicit CountingCopier(Fetch& fetch) : fetch_(fetch) {}

  void to_ram(BlockId, BlockId, size_t) override {}
  void to_device(BlockId, BlockId, size_t bytes) override { fetch_.from_ram += bytes; }
  void join() override {}
  std::function<bool()> watch() override {
    return [] { return true; };
  }

 private:
  Fetch& fetch_;
};

DryRunner::Options runner_options(const Setting& setting) {
  DryRunner::Options options{.geometry = setting.geometry,
                             .limits = setting.limits,
                             .context = INT32_MAX,
                             .heap_bytes = setting.heap_bytes,
                             .runs_ahead = setting.runs_ahead};
  // See `fill_tokens`.
  options.geometry.vocabulary = INT32_MAX;
  return options;
}

disk::TierSettings tier_settings(const Setting& setting) {
  const uint64_t bytes = *setting.cache.disk_bytes;
  return {.quota = {bytes - std::min(bytes, disk::kHashesBytes),
                    setting.cache.disk_entries.value_or(kUsualDiskEntries)},
          .always_restores = setting.cache.always_restores,
          .beats_reading = setting.disk_beats_reading};
}

class Replica final : public Policy {
 public:
  Replica(const Traffic& traffic, const Setting& setting, FleetLinks links)
      : traffic_(traffic),
        is_on_(setting.cache.is_on),
        runner_(runner_options(setting),
                [this](const Run&, const Read& read) { return token_after(read.position); }),
        cache_(runner_.heap(),
               {.device_bytes = *setting.cache.device_bytes,
                .ram_bytes = *setting.cache.ram_bytes,
                .ladder = setting.cache.ladder,
                .shortest_match = setting.cache.shortest_match},
               &copier_),
        scheduler_(runner_, &cache_) {
    if (setting.cache.disk_bytes)
      cache_.use_cold_store(disk_.emplace(store_, runner_.heap(), nullptr, tier_settings(setting)));
    if (links.store != nullptr) {
      cache_.use_cold_store(
          remote_.emplace(*links.store, runner_.heap(), nullptr,
                          shared::SharedSettings{.timeout = std::chrono::hours(1),
                                                 .always_restores = setting.cache.always_restores,
                                                 .has_threads = false,
                                                 .beats_reading = setting.remote_beats_reading}));
    }
    cache_.watch_pages(std::move(links.on_page));
  }

  Served serve(RequestIndex index) override {
    if (!is_on_) return {.gap = Gap::kCacheOff};
    const Arrival& arrival = traffic_.requests[index];
    fill_tokens(traffic_, index, arrival.prompt_tokens + arrival.output_tokens, tokens_);
    known_ = arrival.prompt_tokens;
    fetch_ = {};
    const Fetch before = cold_fetches();
    Hit hit;
    // An answer that stopped had room for more, so a GPU has queued one step too many.
    const bool stops = arrival.has_stopped && arrival.output_tokens > 0;
    scheduler_.submit({.prompt = {tokens_.begin(), tokens_.begin() + arrival.prompt_tokens},
                       .max_tokens = arrival.output_tokens + (stops ? 1 : 0),
                       .prompt_logprobs = arrival.prompt_logprobs,
                       .cache_salt = std::to_string(arrival.salt),
                       .boundaries = arrival.boundaries,
                       .on_token = [this](TokenId) { return ++known_ < std::ssize(tokens_); },
                       .on_finish = [&](const Generation& generation) { hit = generation.hit; },
                       .forced_tokens = [this] { return stride(); }});
    scheduler_.drain();
    const Fetch after = cold_fetches();
    return {hit.position,
            {fetch_.from_ram, after.from_disk - before.from_disk,
             after.from_remote - before.from_remote, after.round_trips - before.round_trips},
            hit.gap};
  }

 private:
  Fetch cold_fetches() const {
    Fetch all{.from_disk = disk_ ? disk_->restored_bytes() : 0};
    if (!remote_) return all;
    all.from_remote = remote_->counts().read_bytes;
    all.round_trips = remote_->round_trips();
    return all;
  }

  TokenId token_after(int32_t position) const {
    return position + 1 < std::ssize(tokens_) ? tokens_[position + 1] : 0;
  }

  /// The answer's next tokens that can share a step without the cache noticing. Decoding stores
  /// only at multiples of 64, and the last two tokens decide what the answer's end holds.
  std::span<const TokenId> stride() {
    // In a heap that is nearly full, it also matters in which step each block is freed.
    const Heap& heap = runner_.heap();
    const uint64_t roomy_slabs = static_cast<uint64_t>(runner_.limits().rows) / 256 + 32;
    if (heap.free_bytes() < roomy_slabs * heap.layout().slab_bytes()) return {};
    const int32_t end =
        std::min(round_up(known_, kChunkRows), static_cast<int32_t>(tokens_.size()) - 2);
    return std::span(tokens_).subspan(known_, std::max(end - known_, 0));
  }

  const Traffic& traffic_;
  bool is_on_;
  /// The prompt and the answer of the request that is being served.
  std::vector<TokenId> tokens_;
  /// How many of them the scheduler has.
  int32_t known_ = 0;
  Fetch fetch_;
  CountingCopier copier_{fetch_};
  DryRunner runner_;
  disk::LedgerStore store_;
  std::optional<disk::DiskTier> disk_;
  std::optional<shared::SharedTier> remote_;
  PrefixCache cache_;
  Scheduler scheduler_;
};

}  // namespace

std::unique_ptr<Policy> make_replica(const Traffic& traffic, const Setting& setting,
                                     FleetLinks links) {
  return std::make_unique<Replica>(traffic, setting, std::move(links));
}

void fill_tokens(const Traffic& traffic, RequestIndex index, int32_t count,
                 std::vector<TokenId>& tokens) {
  tokens.clear();
  for (const Segment& segment : traffic.path_of(index, count))
    tokens.resize(segment.end, segment.owner);
}

}  // namespace reprise::simulate
