#include "runtime/cache/disk/transfer.h"

#include <algorithm>

#include "runtime/support/hash.h"

namespace reprise::disk {
namespace {

/// Calls `visit(address, offset in the piece, bytes)` for what each extent has in a piece.
template <typename Visit>
void for_each_overlap(std::span<const Extent> extents, size_t piece, const Visit& visit) {
  const uint64_t begin = piece * kPieceBytes;
  const auto is_before = [&](const Extent& extent) {
    return extent.offset + extent.bytes <= begin;
  };
  for (auto extent = std::ranges::partition_point(extents, is_before);
       extent != extents.end() && extent->offset < begin + kPieceBytes; ++extent) {
    const uint64_t first = std::max(extent->offset, begin);
    const uint64_t end = std::min(extent->offset + extent->bytes, begin + kPieceBytes);
    visit(extent->address + (first - extent->offset), first - begin, end - first);
  }
}

}  // namespace

void gather_piece(std::span<const Extent> extents, std::span<const StateLayout::Range> blanks,
                  size_t index, std::span<std::byte> piece, Lane& lane) {
  for_each_overlap(extents, index, [&](const std::byte* from, size_t offset, size_t bytes) {
    lane.copy(piece.data() + offset, from, bytes);
  });
  lane.finish();
  const auto in_piece = [&](uint64_t at) {
    return piece.data() + std::min(at - std::min(at, index * kPieceBytes), piece.size());
  };
  for (const auto& [first, end] : blanks) std::fill(in_piece(first), in_piece(end), std::byte{0});
}

void scatter_piece(std::span<const Extent> extents, size_t index, const std::byte* piece,
                   Lane& lane) {
  for_each_overlap(extents, index, [&](std::byte* to, size_t offset, size_t bytes) {
    lane.copy(to, piece + offset, bytes);
  });
  lane.finish();
}

void write_entry(const BlobWriter& blob, const Identity& identity, const StateLayout& layout,
                 Envelope& envelope, std::span<const Extent> extents, Lane& lane) {
  const uint64_t payload_start = encode_head(identity, envelope).size();
  const std::vector<StateLayout::Range> blanks = blanks_of(envelope, layout);
  for (size_t index = 0; index < envelope.checksums.size(); ++index) {
    const std::span piece(lane.staging(), envelope.piece_bytes(index));
    gather_piece(extents, blanks, index, piece, lane);
    envelope.checksums[index] = hash_bytes(piece);
    blob.write(payload_start + index * kPieceBytes, piece);
  }
  const std::string head = encode_head(identity, envelope);
  blob.write(0, std::as_bytes(std::span(head)));
}

Download::Download(BlobStore& store, std::vector<Reading> readings,
                   std::span<const std::unique_ptr<Lane>> lanes, std::function<void()> await_blocks)
    : readings_(std::move(readings)), lanes_(lanes), await_blocks_(std::move(await_blocks)) {
  for (const Reading& reading : readings_) {
    const Listed& entry = reading.entry;
    size_t index = 0;
    for (const Extent& extent : reading.extents) {
      bytes_ += extent.bytes;
      index = std::max<size_t>(index, extent.offset / kPieceBytes);
      for (; index * kPieceBytes < extent.offset + extent.bytes; ++index) {
        pieces_.push_back({&reading, index});
        ranges_.push_back({entry.name, entry.head_bytes() + index * kPieceBytes,
                           entry.envelope->piece_bytes(index)});
      }
    }
  }
  outcome_ = store.get(ranges_, *this);
}

Download::~Download() {
  if (outcome_.valid()) outcome_.wait();
}

bool Download::is_running() const {
  return outcome_.wait_for(std::chrono::seconds(0)) == std::future_status::timeout;
}

double Download::seconds() const {
  return std::chrono::duration<double>(last_piece_.load() - start_).count();
}

std::optional<std::string> Download::accept(size_t index, int32_t lane) {
  const Piece& piece = pieces_[index];
  const std::span<const std::byte> contents(buffer(lane), ranges_[index].bytes);
  if (auto fault = piece.reading->entry.envelope->fault_in_piece(piece.index, contents))
    return fault;
  await_blocks_();
  scatter_piece(piece.reading->extents, piece.index, contents.data(), *lanes_[lane]);
  last_piece_ = Clock::now();
  return std::nullopt;
}

}  // namespace reprise::disk
