#include "runtime/cache/disk/transfer.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <utility>

#include "runtime/cache/cold_store.h"
#include "runtime/support/hash.h"

namespace reprise::disk {
namespace {

/// Calls `visit(address, offset in the piece, bytes)` for what each wanted block has in a piece.
template <typename Visit>
void for_each_overlap(const Envelope& envelope, const Addresses& blocks, size_t piece,
                      const Visit& visit) {
  const uint64_t begin = piece * kPieceBytes;
  uint64_t at = 0;
  auto block = blocks.begin();
  for (const Part& part : envelope.parts) {
    for (uint32_t i = 0; i < part.count; ++i, ++block, at += part.bytes) {
      const uint64_t first = std::max(at, begin);
      const uint64_t end = std::min(at + part.bytes, begin + kPieceBytes);
      if (first < end && *block != nullptr)
        visit(*block + (first - at), first - begin, end - first);
    }
  }
}

struct Piece {
  const Reading* reading;
  size_t index;
};

std::optional<Rejection> read_pieces(const Folder& folder, std::span<const Piece> pieces,
                                     Lane& lane) {
  std::optional<File> file;
  const Listed* opened = nullptr;
  for (const auto [reading, index] : pieces) {
    const Listed& entry = *reading->entry;
    try {
      if (std::exchange(opened, &entry) != &entry) file.emplace(folder.open(entry.name));
      file->read_piece(*entry.envelope, entry.head_bytes(), index, lane.staging.get());
    } catch (const Error& error) {
      return Rejection{entry.name, error.what(),
                       dynamic_cast<const Unavailable*>(&error) != nullptr};
    }
    for_each_overlap(*entry.envelope, reading->blocks, index,
                     [&](std::byte* to, size_t offset, size_t bytes) {
                       lane.copier->copy(to, lane.staging.get() + offset, bytes);
                     });
    lane.copier->finish();
  }
  return std::nullopt;
}

}  // namespace

void write_entry(const File& file, const Identity& identity, Envelope& envelope,
                 const Addresses& blocks, const Blanks& blanks, Lane& lane) {
  const uint64_t head_bytes = encode_head(identity, envelope).size();
  for (size_t index = 0; index < envelope.checksums.size(); ++index) {
    for_each_overlap(envelope, blocks, index,
                     [&](const std::byte* from, size_t offset, size_t bytes) {
                       lane.copier->copy(lane.staging.get() + offset, from, bytes);
                     });
    lane.copier->finish();
    const std::span piece(lane.staging.get(),
                          std::min(kPieceBytes, envelope.payload_bytes() - index * kPieceBytes));
    for (const auto& [first, end] : blanks) {
      const auto in_piece = [&](uint64_t at) {
        return piece.data() + std::min(at - std::min(at, index * kPieceBytes), piece.size());
      };
      std::fill(in_piece(first), in_piece(end), std::byte{0});
    }
    envelope.checksums[index] = hash_bytes(piece);
    file.write(head_bytes + index * kPieceBytes, piece);
  }
  const std::string head = encode_head(identity, envelope);
  file.write(0, std::as_bytes(std::span(head)));
}

std::optional<Rejection> read_entries(const Folder& folder, std::span<const Reading> readings,
                                      std::span<Lane> lanes) {
  std::vector<Piece> pieces;
  for (const Reading& reading : readings) {
    for (size_t index = 0; index < reading.entry->envelope->checksums.size(); ++index) {
      bool is_wanted = false;
      for_each_overlap(*reading.entry->envelope, reading.blocks, index,
                       [&](auto...) { is_wanted = true; });
      if (is_wanted) pieces.push_back({&reading, index});
    }
  }
  // The system reads ahead for a lane that goes on in one open file.
  const size_t stretch = std::clamp<size_t>(pieces.size() / (4 * lanes.size()), 1, 32);
  std::atomic<size_t> next = 0;
  const auto work = [&](Lane& lane) -> std::optional<Rejection> {
    for (size_t first = 0; (first = next.fetch_add(stretch)) < pieces.size();) {
      const auto own = std::span(pieces).subspan(first, std::min(stretch, pieces.size() - first));
      if (std::optional<Rejection> rejection = read_pieces(folder, own, lane)) {
        next = pieces.size();
        return rejection;
      }
    }
    return std::nullopt;
  };
  std::vector<std::future<std::optional<Rejection>>> others;
  for (size_t i = 1; i < std::min(lanes.size(), pieces.size()); ++i)
    others.push_back(std::async(work, std::ref(lanes[i])));
  std::optional<Rejection> rejection = work(lanes[0]);
  for (auto& other : others) {
    if (std::optional<Rejection> own = other.get()) rejection = std::move(own);
  }
  return rejection;
}

}  // namespace reprise::disk
