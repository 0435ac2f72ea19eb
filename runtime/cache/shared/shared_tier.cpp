// What SharedTier's saves and restores have in common.

#include "runtime/cache/shared/shared_tier.h"

#include "kernels/support/format.h"
#include "runtime/support/log.h"

namespace reprise::shared {
namespace {

constexpr int32_t kSaveLanes = 8;
constexpr int32_t kProbeLanes = 32;
constexpr int32_t kSearchesAtOnce = 8;

}  // namespace

SharedTier::SharedTier(ObjectStore& store, Heap& heap, disk::BlockMemory* memory,
                       SharedSettings settings)
    : store_(store, settings.timeout),
      heap_(heap),
      memory_(memory),
      settings_(std::move(settings)),
      folder_(folder_of(settings_.identity)),
      reading_respite_(2 * settings_.timeout),
      writing_respite_(2 * settings_.timeout),
      read_lanes_(open_lanes(kRestoreLanes)),
      write_lanes_(open_lanes(kSaveLanes)),
      probers_(threads(kProbeLanes)),
      readers_(threads(kRestoreLanes)),
      writers_(threads(kSaveLanes), settings_.yields_cpu),
      searchers_(threads(kSearchesAtOnce)),
      restorer_(threads(1)),
      saver_(threads(1)) {}

SharedTier::Lanes SharedTier::open_lanes(int32_t count) const {
  Lanes lanes(memory_ != nullptr ? std::max(threads(count), 1) : 0);
  for (std::unique_ptr<disk::Lane>& lane : lanes) lane = memory_->open_lane(kMaxObjectBytes);
  return lanes;
}

std::vector<Key> SharedTier::keys_of(std::string_view salt, std::span<const TokenId> tokens) const {
  std::vector<Key> keys = {disk::root_key(settings_.identity, salt)};
  for (; tokens.size() >= kPageRows; tokens = tokens.subspan(kPageRows))
    keys.push_back(disk::key_after(keys.back(), tokens.first(kPageRows)));
  return keys;
}

ObjectHead SharedTier::head_for(ObjectKind kind, std::span<const Key> keys, int32_t page) const {
  ObjectHead head{.kind = kind,
                  .end = page * kPageRows,
                  .key = keys[page],
                  .needs = keys[kind == ObjectKind::kPage ? page - 1 : page]};
  for (const BlockKind block : blocks_of(head))
    head.payload_bytes += heap_.layout().block_bytes(block);
  return head;
}

// Without paged planes a page has no block, and only marks the way to the checkpoints.
std::vector<BlockKind> SharedTier::blocks_of(const ObjectHead& head) const {
  const StateLayout& layout = heap_.layout();
  std::vector<BlockKind> blocks;
  const auto add = [&](BlockKind kind, int32_t count) {
    if (layout.has(kind)) blocks.insert(blocks.end(), count, kind);
  };
  if (head.kind == ObjectKind::kPage) {
    add(BlockKind::kPage, 1);
  } else {
    add(BlockKind::kWindowRow, head.end - layout.first_row(BlockKind::kWindowRow, head.end));
    add(BlockKind::kState, 1);
  }
  return blocks;
}

void SharedTier::add_transfers(ObjectHead head, std::span<const Place> blocks,
                               std::vector<Transfer>& to) const {
  std::vector<disk::Extent> extents;
  uint64_t offset = 0;
  for (const BlockKind kind : blocks_of(head)) {
    const uint64_t bytes = heap_.layout().block_bytes(kind);
    extents.push_back({offset, bytes,
                       memory_ != nullptr ? memory_->address_of(blocks[extents.size()]) : nullptr});
    offset += bytes;
  }
  for (head.piece = head.pieces(); head.piece-- > 0;)
    to.push_back({head, extents, !damaged_.empty() && damaged_.contains(head.name())});
}

// Within one timeout a store must move at least what all lanes can have asked of it at once. An
// object counts as a quarter of the largest at least.
Clock::time_point SharedTier::deadline_for(std::span<const Transfer> transfers) const {
  constexpr auto kLargest = static_cast<double>(disk::kPieceBytes);
  double timeouts = 3;
  for (const Transfer& transfer : transfers)
    timeouts +=
        std::max(static_cast<double>(transfer.head.piece_bytes()) / kLargest, 0.25) / kRestoreLanes;
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(timeouts * settings_.timeout);
}

bool SharedTier::attempt(Respite& respite, const char* verb, const std::function<void()>& work) {
  if (respite.is_on()) return false;
  try {
    work();
  } catch (const Unavailable& error) {
    ++counts_.failures;
    if (const std::optional<Clock::duration> length = respite.begin())
      log_warning(text("cannot {} {}: {}; the next try is in {:.1f} s", verb, store_.location(),
                       error.what(), std::chrono::duration<double>(*length).count()));
    return false;
  }
  if (respite.end()) log_info(text("can {} {} again", verb, store_.location()));
  return true;
}

}  // namespace reprise::shared
