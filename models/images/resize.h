#pragma once

#include "models/images/decoding.h"
#include "runtime/program/tower.h"

namespace reprise {

/// The nearest size of whole tokens within the tower's bounds, as transformers' processor picks it.
ImageSize size_for_tower(ImageSize size, const TowerShape& tower);

/// Antialiased and bicubic. It gives the levels that Pillow does, which rounds to bytes after each
/// axis: a model that was trained on those should see no others.
Bitmap resized(Bitmap bitmap, ImageSize size);

}  // namespace reprise
