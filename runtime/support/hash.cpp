#include "runtime/support/hash.h"

// Compiled in, so that the binary needs no xxHash library at run time.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace reprise {

uint64_t hash_bytes(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

}  // namespace reprise
