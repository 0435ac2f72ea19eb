#pragma once

// The names and the heads of the shared tier's objects. docs/fleet.md describes the format.

#include "runtime/cache/disk/entry.h"

namespace reprise::shared {

using disk::Key;

inline constexpr uint32_t kObjectVersion = 1;

enum class ObjectKind : uint32_t { kPage, kCheckpoint };
inline constexpr std::array<std::string_view, 2> kObjectKindNames = {"page", "checkpoint"};

/// An object is this and one piece of a page's or a checkpoint's payload. All but the checksum
/// follows from the tokens, so a reader knows what to expect.
struct alignas(16) ObjectHead {
  std::array<char, 8> magic = {'R', 'P', 'R', 'S', 'H', 'A', 'R', 'E'};
  /// Of all that follows it.
  uint64_t checksum = 0;
  uint32_t version = kObjectVersion;
  ObjectKind kind = ObjectKind::kPage;
  /// The position at which it ends: a multiple of 64.
  int32_t end = 0;
  uint32_t piece = 0;
  /// Of all pieces together.
  uint64_t payload_bytes = 0;
  Key key{};
  /// The key of the page that it needs: a checkpoint's own, or for a page the one before.
  Key needs{};
  uint64_t unused = 0;

  /// Even an empty payload has one.
  uint32_t pieces() const;
  size_t piece_bytes() const;
  /// Within the folder of its identity.
  std::string name() const;
  bool operator==(const ObjectHead&) const = default;
};
static_assert(sizeof(ObjectHead) == 112);

inline constexpr size_t kMaxObjectBytes = sizeof(ObjectHead) + disk::kPieceBytes;
/// The object in each folder that spells its identity out.
inline constexpr std::string_view kIdentityName = "identity";

/// The folder of all objects of that identity, with its slash.
std::string folder_of(const disk::Identity& identity);
/// Whether a name, with its folder, is one that the tier gives.
bool is_object_name(std::string_view name);

/// Writes the head and its checksum before the payload, which is in its place.
void seal(ObjectHead head, std::span<std::byte> object);
/// Refuses bytes that do not start with a head. Its checksum is left out.
ObjectHead head_of(std::span<const std::byte> start);
/// The same for a whole object, and refuses one that is cut short or altered.
ObjectHead checked_head_of(std::span<const std::byte> object);

}  // namespace reprise::shared
