// SharedTier's saves.

#include "kernels/support/format.h"
#include "runtime/cache/disk/transfer.h"
#include "runtime/cache/invariant.h"
#include "runtime/cache/shared/shared_tier.h"

namespace reprise::shared {

bool SharedTier::is_known(const ObjectHead& head) const {
  return known_.contains({head.key, head.kind});
}

void SharedTier::note_known(const ObjectHead& head) { known_.emplace(head.key, head.kind); }

void SharedTier::save(const Snapshot& snapshot) {
  constexpr std::chrono::minutes kKnownFor(10);
  constexpr size_t kMostKnown = 1 << 18;
  const StateLayout& layout = heap_.layout();
  const int32_t pages = static_cast<int32_t>(snapshot.tokens.size()) / kPageRows;
  const bool is_page_end =
      snapshot.floor == pages * kPageRows && snapshot.floor == std::ssize(snapshot.tokens);
  if (pages == 0 || (layout.needs_checkpoints() && !is_page_end) || writing_respite_.is_on())
    return;
  if (Clock::now() > known_since_ + kKnownFor || known_.size() > kMostKnown) {
    known_.clear();
    known_since_ = Clock::now();
  }

  const std::vector<Key> keys = keys_of(snapshot.salt, snapshot.tokens);
  std::vector<Transfer> transfers;
  Save pending;
  const auto add = [&](ObjectKind kind, int32_t page, std::span<const Place> blocks) {
    const ObjectHead head = head_for(kind, keys, page);
    if (is_known(head)) return;
    const std::vector<BlockKind> kinds = blocks_of(head);
    invariant(kinds.size() == blocks.size(), "an object takes {} blocks, and has {}", kinds.size(),
              blocks.size());
    add_transfers(head, blocks, transfers);
    for (size_t i = 0; i < blocks.size(); ++i)
      pending.held.emplace_back(blocks[i].block, layout.block_bytes(kinds[i]));
  };
  for (int32_t page = 1; page <= pages; ++page) {
    add(ObjectKind::kPage, page,
        snapshot.pages.empty() ? snapshot.pages : std::span(snapshot.pages).subspan(page - 1, 1));
  }
  if (layout.needs_checkpoints()) {
    std::vector<Place> blocks = snapshot.rows;
    blocks.insert(blocks.end(), snapshot.state.begin(), snapshot.state.end());
    add(ObjectKind::kCheckpoint, pages, blocks);
  }
  if (transfers.empty()) return;
  for (const Transfer& transfer : transfers) {
    note_known(transfer.head);
    if (transfer.overwrites) damaged_.erase(transfer.head.name());
  }
  pending.has_succeeded =
      saver_.submit([this, own = std::move(transfers),
                     await_blocks = memory_ != nullptr ? memory_->fence() : [] {}](int32_t) {
        await_blocks();
        return attempt(writing_respite_, "write to", [&] { upload_all(own); });
      });
  saves_.push_back(std::move(pending));
  SharedTier::is_saving();
}

// A search takes a checkpoint's first piece as the sign of all that it needs, so that goes last.
void SharedTier::upload_all(std::span<const Transfer> transfers) {
  const Clock::time_point deadline = deadline_for(transfers);
  if (!has_described_identity_) {
    std::string lines;
    for (const auto& [name, value] : settings_.identity) lines += text("{}: {}\n", name, value);
    store_.put(folder_ + std::string(kIdentityName), std::as_bytes(std::span(lines)), deadline);
    has_described_identity_ = true;
  }
  for (const std::span part : {transfers.first(transfers.size() - 1), transfers.last(1)}) {
    writers_.for_each(part.size(),
                      [&](size_t index, int32_t lane) { upload(part[index], lane, deadline); });
  }
}

void SharedTier::upload(const Transfer& transfer, int32_t lane, Clock::time_point deadline) {
  const ObjectHead& head = transfer.head;
  const std::string name = folder_ + head.name();
  if (!transfer.overwrites && store_.has(name, deadline)) return;
  std::span<std::byte> object;
  if (memory_ != nullptr) {
    // Padding may hold what another conversation left there.
    std::vector<StateLayout::Range> blanks;
    auto extent = transfer.extents.begin();
    for (const BlockKind kind : blocks_of(head)) {
      for (const auto& [first, end] : heap_.layout().unused_ranges(kind, kPageRows))
        blanks.emplace_back(extent->offset + first, extent->offset + end);
      ++extent;
    }
    object = {write_lanes_[lane]->staging(), sizeof(head) + head.piece_bytes()};
    disk::gather_piece(transfer.extents, blanks, head.piece, object.subspan(sizeof(head)),
                       *write_lanes_[lane]);
    seal(head, object);
  }
  store_.put(name, object, deadline);
  counts_.written_bytes += static_cast<int64_t>(head.piece_bytes());
}

bool SharedTier::is_saving() {
  while (!saves_.empty() && is_ready(saves_.front().has_succeeded)) SharedTier::await_save();
  return !saves_.empty();
}

bool SharedTier::await_save() {
  if (saves_.empty()) return false;
  Save oldest = std::move(saves_.front());
  saves_.pop_front();
  if (!oldest.has_succeeded.get()) known_.clear();
  return true;
}

uint64_t SharedTier::overdue_bytes() const {
  uint64_t overdue = 0;
  for (const Save& pending : saves_) {
    for (const auto& [block, bytes] : pending.held) overdue += block->record.expired() ? bytes : 0;
  }
  return overdue;
}

std::shared_future<void> SharedTier::end_of_saves() {
  return saver_.submit([](int32_t) {});
}

}  // namespace reprise::shared
