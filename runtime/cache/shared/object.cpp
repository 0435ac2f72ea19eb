#include "runtime/cache/shared/object.h"

#include <algorithm>
#include <cstring>

#include <boost/algorithm/hex.hpp>

#include "kernels/support/format.h"
#include "kernels/support/rows.h"
#include "runtime/support/hash.h"

namespace reprise::shared {
namespace {

constexpr size_t kFolderDigits = 16;

std::string hex_of(const Key& key) {
  std::string digits;
  boost::algorithm::hex_lower(key, std::back_inserter(digits));
  return digits;
}

uint64_t checksum_of(std::span<const std::byte> object) {
  return hash_bytes(object.subspan(offsetof(ObjectHead, version)));
}

}  // namespace

uint32_t ObjectHead::pieces() const {
  return std::max<uint64_t>(divide_up(payload_bytes, disk::kPieceBytes), 1);
}

size_t ObjectHead::piece_bytes() const {
  return std::min(disk::kPieceBytes, payload_bytes - piece * disk::kPieceBytes);
}

std::string ObjectHead::name() const {
  return text("{}.{}{}", hex_of(key), kObjectKindNames[static_cast<size_t>(kind)], piece);
}

std::string folder_of(const disk::Identity& identity) {
  return hex_of(disk::root_key(identity, "")).substr(0, kFolderDigits) + '/';
}

bool is_object_name(std::string_view name) {
  if (name.find_first_not_of("0123456789abcdef") != kFolderDigits || name[kFolderDigits] != '/')
    return false;
  name.remove_prefix(kFolderDigits + 1);
  if (name == kIdentityName) return true;
  const size_t kind = name.find('.') + 1;
  return disk::is_hashed_name(name) &&
         std::ranges::count(kObjectKindNames,
                            name.substr(kind, name.find_last_not_of("0123456789") + 1 - kind)) > 0;
}

void seal(ObjectHead head, std::span<std::byte> object) {
  std::memcpy(object.data(), &head, sizeof(head));
  head.checksum = checksum_of(object);
  std::memcpy(object.data(), &head, sizeof(head));
}

ObjectHead head_of(std::span<const std::byte> start) {
  constexpr uint64_t kMostPayloadBytes = uint64_t{1} << 34;
  ObjectHead head;
  if (start.size() < sizeof(head)) fail("it has only {} bytes", start.size());
  std::memcpy(&head, start.data(), sizeof(head));
  if (head.magic != ObjectHead().magic) fail("it is no object of the cache");
  if (head.version != kObjectVersion)
    throw disk::NewerFormat(
        text("its format version is {}; this release reads {}", head.version, kObjectVersion));
  if (head.kind > ObjectKind::kCheckpoint || head.payload_bytes > kMostPayloadBytes ||
      head.piece >= head.pieces() || head.end < kPageRows || head.end % kPageRows != 0)
    fail("its head is malformed");
  head.checksum = 0;
  return head;
}

ObjectHead checked_head_of(std::span<const std::byte> object) {
  const ObjectHead head = head_of(object);
  if (const size_t bytes = sizeof(head) + head.piece_bytes(); object.size() != bytes)
    fail("it does not have its {} bytes", grouped(static_cast<int64_t>(bytes)));
  uint64_t stored = 0;
  std::memcpy(&stored, &object[offsetof(ObjectHead, checksum)], sizeof(stored));
  if (stored != checksum_of(object)) fail("it does not match its checksum");
  return head;
}

}  // namespace reprise::shared
