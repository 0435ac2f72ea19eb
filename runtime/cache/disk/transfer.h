#pragma once

// Moves payloads between blobs and blocks, a piece at a time.

#include <atomic>
#include <chrono>

#include "runtime/cache/disk/block_memory.h"
#include "runtime/cache/disk/listing.h"
#include "runtime/cache/disk/payload.h"

namespace reprise::disk {

/// Fills `piece` with that piece of a payload whose blocks are `extents`, and zeros its `blanks`.
void gather_piece(std::span<const Extent> extents, std::span<const StateLayout::Range> blanks,
                  size_t index, std::span<std::byte> piece, Lane& lane);
/// Copies that piece of a payload to those of its blocks that are among `extents`.
void scatter_piece(std::span<const Extent> extents, size_t index, const std::byte* piece,
                   Lane& lane);

/// Writes an entry whose blocks are `extents`, in order, and fills in the envelope's checksums.
void write_entry(const BlobWriter& blob, const Identity& identity, const StateLayout& layout,
                 Envelope& envelope, std::span<const Extent> extents, Lane& lane);

/// The blocks that are wanted of one entry, in order.
struct Reading {
  /// A copy, since the index may lose the entry while it is read.
  Listed entry;
  std::vector<Extent> extents;
};

/// Reads the pieces that hold those blocks, on the store's lanes. No byte is copied to a block
/// before its piece has been checked.
class Download final : private Receiver {
 public:
  /// Takes one of `lanes` for each of the store's. Each calls `await_blocks` before it copies.
  Download(BlobStore& store, std::vector<Reading> readings,
           std::span<const std::unique_ptr<Lane>> lanes, std::function<void()> await_blocks);
  /// Waits for the lanes.
  ~Download() override;

  bool is_running() const;
  std::optional<Rejection> finish() { return outcome_.get(); }
  uint64_t bytes() const { return bytes_; }
  /// From the start to the last piece.
  double seconds() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Piece {
    const Reading* reading;
    size_t index;
  };

  std::byte* buffer(int32_t lane) override { return lanes_[lane]->staging(); }
  std::optional<std::string> accept(size_t index, int32_t lane) override;

  std::vector<Reading> readings_;
  std::span<const std::unique_ptr<Lane>> lanes_;
  std::function<void()> await_blocks_;
  std::vector<Piece> pieces_;
  std::vector<Range> ranges_;
  uint64_t bytes_ = 0;
  Clock::time_point start_ = Clock::now();
  std::atomic<Clock::time_point> last_piece_ = start_;
  std::future<std::optional<Rejection>> outcome_;
};

}  // namespace reprise::disk
