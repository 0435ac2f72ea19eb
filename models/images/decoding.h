#pragma once

// PNG, JPEG and WebP files as Pillow reads them for transformers: turned upright by their EXIF
// orientation, without their transparency, and with no regard to colour profiles.

#include <cstdint>
#include <string_view>
#include <vector>

namespace reprise {

inline constexpr size_t kMaxImageBytes = 32 << 20;
inline constexpr int64_t kMaxImagePixels = 1 << 26;
/// Of the longer side to the shorter.
inline constexpr int32_t kMaxAspectRatio = 200;

struct ImageSize {
  int32_t width = 0;
  int32_t height = 0;

  int64_t pixels() const { return int64_t{width} * height; }
  bool operator==(const ImageSize&) const = default;
};

struct Bitmap {
  ImageSize size;
  /// Line after line, with a byte each for red, green and blue.
  std::vector<uint8_t> levels;
};

/// From the header alone, so its sides may yet be swapped by an orientation. Refuses another
/// format, and an image past the limits.
ImageSize declared_size(std::string_view file);

/// Of an animation, the first frame. Refuses the same, and a file that is damaged or cut short.
Bitmap decode_image(std::string_view file);

}  // namespace reprise
