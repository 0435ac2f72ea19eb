// DiskTier's writes: which entries a snapshot takes, and their way to the store.

#include <algorithm>
#include <chrono>
#include <utility>

#include "kernels/support/format.h"
#include "runtime/cache/disk/disk_tier.h"
#include "runtime/cache/disk/transfer.h"
#include "runtime/cache/invariant.h"
#include "runtime/support/log.h"

namespace reprise::disk {

DiskTier::SavePlan DiskTier::plan_save(const Snapshot& snapshot) const {
  const std::span<const TokenId> tokens = snapshot.tokens;
  const int32_t whole = static_cast<int32_t>(tokens.size()) / kPageRows;
  // Element i stands for the first i pages.
  std::vector<Index::Cursor> cursors = {{root_of(snapshot.salt)}};
  cursors.reserve(whole + 1);
  for (int32_t i = 0; i < whole; ++i)
    cursors.push_back(index_.advance(cursors[i], tokens.subspan(i * kPageRows, kPageRows)));
  const auto envelope_of = [&](Kind kind, int32_t page, int64_t end) {
    return Envelope{kind, page * kPageRows, cursors[page].key,
                    std::vector(tokens.begin() + page * kPageRows, tokens.begin() + end)};
  };
  // A model without paged planes has no pages to give.
  const auto pages = [&](size_t first, size_t end) {
    return std::vector(snapshot.pages.begin() + std::min(first, snapshot.pages.size()),
                       snapshot.pages.begin() + std::min(end, snapshot.pages.size()));
  };

  SavePlan plan;
  for (int32_t first = 0, end = 1; first < whole; first = end++) {
    if (const std::optional<Index::Page>& page = cursors[end].page) {
      if (plan.path.empty() || plan.path.back() != page->entry) plan.path.push_back(page->entry);
      continue;
    }
    std::vector<Key> keys = {cursors[end].key};
    while (end < whole && end * kPageRows % kMaxEntryTokens != 0 && !cursors[end + 1].page)
      keys.push_back(cursors[++end].key);
    plan_entry(plan, envelope_of(Kind::kPages, first, end * kPageRows), pages(first, end),
               std::move(keys));
  }
  if (!snapshot.state.empty()) {
    const int32_t page = snapshot.floor / kPageRows;
    plan_entry(plan, envelope_of(Kind::kState, page, page * kPageRows), snapshot.state);
  }
  std::vector<Place> rest = pages(whole, whole + 1);
  rest.insert(rest.end(), snapshot.rows.begin(), snapshot.rows.end());
  // A checkpoint is found by its tail, so it has one even if that holds no block.
  if (!rest.empty() || heap_.layout().needs_checkpoints()) {
    Envelope tail = envelope_of(Kind::kTail, whole, std::ssize(tokens));
    tail.floor = snapshot.floor;
    plan_entry(plan, std::move(tail), std::move(rest));
  }
  return plan;
}

void DiskTier::plan_entry(SavePlan& plan, Envelope envelope, std::vector<Place> places,
                          std::vector<Key> page_keys) const {
  std::string name = envelope.file_name();
  if (const Listed* stored = index_.named(name); stored != nullptr && stored->envelope)
    return plan.path.push_back(stored);
  envelope.parts = parts_of(envelope, heap_.layout());
  envelope.needs_state = needs_state(envelope, heap_.layout());
  envelope.checksums.resize(divide_up(envelope.payload_bytes(), kPieceBytes));
  const uint64_t bytes =
      encode_head(settings_.identity, envelope).size() + envelope.payload_bytes();
  size_t blocks = 0;
  for (const Part& part : envelope.parts) blocks += part.count;
  invariant(blocks == places.size(), "{} takes {} blocks, and has {}", name, blocks, places.size());
  plan.path.push_back(nullptr);
  plan.missing.push_back({{std::move(name), bytes}, std::move(envelope), std::move(page_keys)});
  plan.places.push_back(std::move(places));
}

bool DiskTier::fits_quota(const SavePlan& plan, int64_t tokens) {
  uint64_t bytes = 0;
  for (const Listed* entry : plan.path) bytes += entry != nullptr ? entry->bytes : 0;
  for (const Listed& entry : plan.missing) bytes += entry.bytes;
  if (bytes <= settings_.quota.bytes && std::ssize(plan.path) <= settings_.quota.entries)
    return true;
  if (!std::exchange(has_warned_of_size_, true))
    log_warning(
        text("{} tokens take {} in {} entries, which is past ‹cache_disk_mib› or "
             "‹cache_disk_entries›; they are not saved",
             grouped(tokens), mebibytes(bytes), plan.path.size()));
  return false;
}

std::unique_ptr<DiskTier::Pending> DiskTier::prepare_uploads(const SavePlan& plan) const {
  auto pending = std::make_unique<Pending>();
  for (size_t i = 0; i < plan.missing.size(); ++i) {
    Upload upload{plan.missing[i].name, *plan.missing[i].envelope};
    auto place = plan.places[i].begin();
    uint64_t offset = 0;
    for (const Part& part : upload.envelope.parts) {
      for (uint32_t block = 0; block < part.count; ++block, ++place, offset += part.bytes) {
        upload.extents.push_back({offset, part.bytes, address_of(*place)});
        pending->held.emplace_back(place->block, part.bytes);
      }
    }
    pending->uploads.push_back(std::move(upload));
  }
  if (memory_ != nullptr && !plan.missing.empty()) pending->await_blocks = memory_->fence();
  return pending;
}

void DiskTier::save(const Snapshot& snapshot) {
  SavePlan plan = plan_save(snapshot);
  if (!fits_quota(plan, std::ssize(snapshot.tokens))) return;
  // This may throw, so it comes before any change to the index.
  std::unique_ptr<Pending> pending = prepare_uploads(plan);

  Batch batch;
  auto missing = plan.missing.begin();
  for (const Listed*& entry : plan.path) {
    if (entry != nullptr) continue;
    // An entry that could not be used may have the name.
    if (index_.named(missing->name) != nullptr) batch.removals.push_back(missing->name);
    ++unwritten_[missing->name];
    counts_.written_bytes += static_cast<int64_t>(missing->bytes);
    entry = &index_.add(std::move(*missing++));
  }
  touch(plan.path, batch);
  evict_to_quota(batch);
  for (Upload& upload : pending->uploads) {
    const auto write = [this, &upload, &await_blocks = pending->await_blocks](
                           const BlobWriter& blob, int32_t lane) {
      await_blocks();
      write_entry(blob, settings_.identity, heap_.layout(), upload.envelope, upload.extents,
                  *lanes_[lane]);
    };
    const Listed& entry = *index_.named(upload.name);
    batch.puts.push_back({{entry.name, entry.bytes, entry.used}, write});
  }
  submit(std::move(batch), std::move(pending));
}

// In this order an entry is never older than one that needs it, and so is evicted after it.
void DiskTier::touch(std::span<const Listed* const> entries, Batch& batch) {
  constexpr int64_t kMicrosecond = 1000;
  const int64_t now = store_.now();
  for (size_t i = entries.size(); i-- > 0;) {
    last_use_ = std::max(last_use_ + kMicrosecond, now);
    index_.touch(*entries[i], last_use_);
    batch.uses.emplace_back(entries[i]->name, last_use_);
  }
  std::ranges::reverse(batch.uses);
}

void DiskTier::evict_to_quota(Batch& batch) {
  while (!index_.is_within(settings_.quota))
    index_.remove(batch.removals.emplace_back(index_.entries().front().name));
}

void DiskTier::submit(Batch batch, std::unique_ptr<Pending> pending) {
  counts_.held_bytes = static_cast<int64_t>(index_.bytes());
  pending->published = store_.submit(std::move(batch));
  pending_.push_back(std::move(pending));
  // A store that has finished already holds no block for longer than this call.
  DiskTier::is_saving();
}

bool DiskTier::is_saving() {
  const auto is_done = [](const Pending& pending) {
    return pending.published.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  };
  while (!pending_.empty() && is_done(*pending_.front())) DiskTier::await_save();
  return !pending_.empty();
}

uint64_t DiskTier::overdue_bytes() const {
  uint64_t overdue = 0;
  for (const std::unique_ptr<Pending>& pending : pending_) {
    for (const auto& [block, bytes] : pending->held) overdue += block->record.expired() ? bytes : 0;
  }
  return overdue;
}

bool DiskTier::await_save() {
  if (pending_.empty()) return false;
  const std::unique_ptr<Pending> pending = std::move(pending_.front());
  pending_.pop_front();
  const size_t published = pending->published.get();
  if (published < pending->uploads.size()) ++counts_.failures;
  for (size_t i = 0; i < pending->uploads.size(); ++i) {
    Upload& upload = pending->uploads[i];
    // If the entry was evicted and saved again meanwhile, the later upload decides.
    if (--unwritten_.at(upload.name) > 0) continue;
    unwritten_.erase(upload.name);
    if (index_.named(upload.name) == nullptr) continue;
    if (i < published) {
      index_.set_checksums(upload.name, std::move(upload.envelope.checksums));
    } else {
      index_.remove(upload.name);
    }
  }
  return true;
}

}  // namespace reprise::disk
