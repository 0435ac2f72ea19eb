#pragma once

// Moves payloads between files and blocks, a piece at a time.

#include "kernels/device/device.h"
#include "runtime/cache/disk/folder.h"

namespace reprise::disk {

/// While some threads check and copy their pieces, the others keep the disk busy.
inline constexpr int32_t kReadLanes = 8;

/// One thread's way to the device, and all of its staging memory.
struct Lane {
  explicit Lane(Device& device)
      : copier(device.open_lane()), staging(device.allocate_staging(kPieceBytes)) {}

  std::unique_ptr<CopyLane> copier;
  Buffer staging;
};

/// Where each block of a payload is, in order.
using Addresses = std::vector<std::byte*>;

/// Ranges [first, second) of a payload that hold nothing of its sequence.
using Blanks = std::vector<std::pair<uint64_t, uint64_t>>;

/// Writes the blanks as zeros, and fills in the envelope's checksums.
void write_entry(const File& file, const Identity& identity, Envelope& envelope,
                 const Addresses& blocks, const Blanks& blanks, Lane& lane);

struct Reading {
  const Listed* entry;
  /// Null for a block that is not wanted.
  Addresses blocks;
};

struct Rejection {
  std::string name;
  std::string cause;
  bool is_unavailable;
};

/// Reads with a thread for each lane. No byte is copied before its piece has been checked.
std::optional<Rejection> read_entries(const Folder& folder, std::span<const Reading> readings,
                                      std::span<Lane> lanes);

}  // namespace reprise::disk
