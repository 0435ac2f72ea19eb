// DiskTier's start, its lookups and its restores. saving.cpp has its writes.

#include "runtime/cache/disk/disk_tier.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <utility>

#include "kernels/support/format.h"
#include "runtime/cache/disk/transfer.h"
#include "runtime/cache/invariant.h"
#include "runtime/support/log.h"

namespace reprise::disk {
namespace {

/// Allocates the blocks that `prefix` lacks, and calls `read(block, kind, entry, index)` for each,
/// with its index among that entry's blocks of its kind.
template <typename Read>
void allocate_missing(Heap& heap, const Route& route, Prefix& prefix, const Read& read) {
  const StateLayout& layout = heap.layout();
  const int32_t pages = layout.has(BlockKind::kPage) ? divide_up(prefix.length, kPageRows) : 0;
  const int32_t tail_page = route.tail != nullptr ? route.tail->envelope->start / kPageRows : pages;
  for (auto i = static_cast<int32_t>(prefix.pages.size()); i < pages; ++i) {
    const Index::Page page = i < tail_page ? route.pages[i] : Index::Page{route.tail, 0};
    const BlockRef& block = prefix.pages.emplace_back(heap.allocate_page(i));
    block->filled = std::min(prefix.length - i * kPageRows, kPageRows);
    read(block, BlockKind::kPage, *page.entry, page.index);
  }
  if (!layout.needs_checkpoints()) return;
  prefix.floor = route.tail->envelope->floor;
  const auto read_rows = [&](RowBlocks& rows, BlockKind kind) {
    rows.first = layout.first_row(kind, prefix.floor);
    for (int32_t i = 0; layout.has(kind) && i < prefix.length - rows.first; ++i)
      read(rows.blocks.emplace_back(heap.allocate(kind)), kind, *route.tail, i);
  };
  read_rows(prefix.open_rows, BlockKind::kOpenRow);
  read_rows(prefix.window_rows, BlockKind::kWindowRow);
  if (route.state == nullptr) return;
  prefix.state = heap.allocate(BlockKind::kState);
  read(prefix.state, BlockKind::kState, *route.state, 0);
}

}  // namespace

DiskTier::DiskTier(BlobStore& store, Heap& heap, BlockMemory* memory, TierSettings settings)
    : store_(store), heap_(heap), memory_(memory), settings_(std::move(settings)) {
  if (memory == nullptr && store.lanes() > 0)
    fail("{} holds contents, so a tier over it needs the blocks' memory", store.location({}));
  for (int32_t i = 0; i < store.lanes(); ++i) lanes_.push_back(memory->open_lane(kPieceBytes));
  open();
}

DiskTier::~DiskTier() {
  for (const std::unique_ptr<Pending>& pending : pending_) pending->published.wait();
}

std::string DiskTier::difference_in(const Listed& listed) const {
  if (listed.is_newer) return "format version";
  const Identity& released = settings_.released_identity;
  if (listed.identity != settings_.identity && (released.empty() || listed.identity != released))
    return first_difference(settings_.identity, listed.identity);
  const Envelope& envelope = *listed.envelope;
  const bool has_layout = envelope.parts == parts_of(envelope, heap_.layout()) &&
                          envelope.needs_state == needs_state(envelope, heap_.layout());
  return has_layout ? "" : "parts";
}

void DiskTier::open() {
  Batch batch;
  std::map<std::string, int64_t> others;
  std::map<std::string, int64_t> unavailable;
  for (Listed& listed : list_entries(store_)) {
    last_use_ = std::max(last_use_, listed.used);
    if (listed.is_damaged()) {
      log_warning(text("{} is removed: {}", store_.location(listed.name), listed.problem));
      batch.removals.push_back(listed.name);
      continue;
    }
    if (listed.is_unavailable) {
      ++unavailable[listed.problem];
    } else if (const std::string field = difference_in(listed); !field.empty()) {
      ++others[field];
      listed.envelope.reset();
    }
    listed.identity = {};
    index_.add(std::move(listed));
  }
  const std::string location = store_.location({});
  for (const auto& [field, count] : others)
    log_info(text("{} entries in {} are not used: they differ in {}", grouped(count), location,
                  printable(field)));
  for (const auto& [cause, count] : unavailable)
    log_warning(text("{} entries in {} cannot be read: {}", grouped(count), location, cause));
  // Orphans stay, since they are of use again once what they lack has been saved anew.
  if (const auto orphans = std::ssize(index_.orphans());
      orphans > 0 && batch.removals.empty() && unavailable.empty())
    log_warning(text("{} entries in {} lack the pages or the state before them", grouped(orphans),
                     location));
  evict_to_quota(batch);
  submit(std::move(batch));
  DiskTier::await_save();
}

Key DiskTier::root_of(std::string_view salt) const {
  const Identity& released = settings_.released_identity;
  return root_key(released.empty() ? settings_.identity : released, salt);
}

Route DiskTier::route_of(std::string_view salt, std::span<const TokenId> tokens,
                         int32_t limit) const {
  return find_route(index_, root_of(salt), tokens, limit, heap_.layout().needs_checkpoints());
}

std::byte* DiskTier::address_of(const Place& place) const {
  return memory_ != nullptr ? memory_->address_of(place) : nullptr;
}

ColdHit DiskTier::find(std::string_view salt, std::span<const TokenId> tokens,
                       int32_t limit) const {
  const Route route = route_of(salt, tokens, limit);
  return {route.matched, route.position};
}

bool DiskTier::is_unwritten(std::string_view salt, std::span<const TokenId> tokens) const {
  const Route route = route_of(salt, tokens, static_cast<int32_t>(tokens.size()));
  return std::ranges::any_of(route.entries(),
                             [&](const Listed* entry) { return unwritten_.contains(entry->name); });
}

bool DiskTier::begin_restore(std::string_view salt, std::span<const TokenId> tokens,
                             Prefix& prefix) {
  const auto is_pending = [&](const Listed* entry) { return unwritten_.contains(entry->name); };
  Route route = route_of(salt, tokens, prefix.length);
  while (std::ranges::any_of(route.entries(), is_pending) && await_save())
    route = route_of(salt, tokens, prefix.length);
  if (route.position != prefix.length) return false;

  std::vector<Reading> readings;
  const auto read = [&](const BlockRef& block, BlockKind kind, const Listed& entry, int32_t at) {
    if (readings.empty() || readings.back().entry.name != entry.name) readings.push_back({entry});
    Extent& extent = readings.back().extents.emplace_back(extent_of(*entry.envelope, kind, at));
    extent.address = address_of({block});
  };
  allocate_missing(heap_, route, prefix, read);

  // Saves may go on meanwhile, and must not evict these.
  Batch batch;
  touch(route.entries(), batch);
  submit(std::move(batch));
  // Queued work may still use blocks that have just been freed.
  download_ = std::make_unique<Download>(
      store_, std::move(readings), lanes_, memory_ != nullptr ? memory_->fence() : [] {});
  return true;
}

bool DiskTier::finish_restore() {
  const std::unique_ptr<Download> download = std::move(download_);
  if (const std::optional<Rejection> rejection = download->finish()) {
    log_warning(text("{} is not used, and its tokens are read again: {}",
                     store_.location(rejection->name), rejection->cause));
    ++counts_.failures;
    if (rejection->is_unavailable) throw Unavailable(rejection->cause);
    if (index_.named(rejection->name) != nullptr) index_.remove(rejection->name);
    submit({.removals = {rejection->name}});
    return false;
  }
  counts_.read_bytes += static_cast<int64_t>(download->bytes());
  if (!lanes_.empty()) {
    bytes_read_.note(static_cast<double>(download->bytes()), download->seconds());
    log_debug(text("restored {} from disk in {:.1f} ms", mebibytes(download->bytes()),
                   1000 * download->seconds()));
  }
  return true;
}

bool DiskTier::beats_reading(uint64_t bytes, int32_t tokens) {
  if (settings_.always_restores) return true;
  if (settings_.beats_reading) return settings_.beats_reading(bytes, tokens);
  if (bytes_read_.per_second() == 0 || tokens_computed_.per_second() == 0) return true;
  if (static_cast<double>(bytes) / bytes_read_.per_second() <
      tokens / tokens_computed_.per_second())
    return true;
  bytes_read_.relax();
  return false;
}

void DiskTier::note_prefill(int32_t tokens, double seconds) {
  tokens_computed_.note(tokens, seconds);
}

void DiskTier::check_invariants() const {
  index_.check_invariants();
  invariant(index_.is_within(settings_.quota), "{} entries of {} bytes are past the quota",
            index_.entries().size(), index_.bytes());
  std::unordered_map<std::string, int32_t> uploads;
  for (const std::unique_ptr<Pending>& pending : pending_) {
    for (const Upload& upload : pending->uploads) ++uploads[upload.name];
  }
  invariant(uploads == unwritten_, "{} entries count as unwritten, and {} are being written",
            unwritten_.size(), uploads.size());
}

}  // namespace reprise::disk
