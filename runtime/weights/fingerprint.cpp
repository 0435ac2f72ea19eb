// Compiled in, so that the binary needs no xxHash library at run time.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "runtime/weights/checkpoint_tensors.h"

namespace reprise {

uint64_t fingerprint(const StoredTensor& tensor) {
  return XXH3_64bits(tensor.bytes.data(), tensor.bytes.size());
}

}  // namespace reprise
