#pragma once

#include "kernels/patches/patch_grid.h"
#include "kernels/support/random.h"
#include "models/images/image_reader.h"

namespace reprise {

/// Noise of that size.
inline Bitmap seeded_bitmap(uint64_t seed, ImageSize size) {
  Bitmap bitmap{size, std::vector<uint8_t>(kColours * size.pixels())};
  for (size_t i = 0; i < bitmap.levels.size(); ++i)
    bitmap.levels[i] = static_cast<uint8_t>(random_bits(seed, i));
  return bitmap;
}

}  // namespace reprise
