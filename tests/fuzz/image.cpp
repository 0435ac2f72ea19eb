#include "models/images/decoding.h"
#include "models/images/resize.h"
#include "tests/fuzz/target.h"

namespace reprise {
namespace {

void read(std::string_view input) {
  // Larger ones take the same paths, slowly.
  if (declared_size(input).pixels() > 1 << 16) return;
  Bitmap bitmap = decode_image(input);
  const ImageSize size = size_for_tower(bitmap.size, {32, 1 << 10, 1 << 12});
  resized(std::move(bitmap), size);
}

}  // namespace
}  // namespace reprise

REPRISE_FUZZ_TARGET(reprise::read)
