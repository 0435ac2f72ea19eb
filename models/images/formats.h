#pragma once

// What each format's library is asked for. The caller checks the size before it decodes.

#include <string>

#include "models/images/decoding.h"

namespace reprise {

struct StoredImage {
  /// Its levels grow line by line, so that a file that ends early has taken little memory.
  Bitmap bitmap;
  /// Empty if there is none.
  std::string exif;
};

/// What an EXIF block starts with in a JPEG file. Other formats may leave it out.
inline constexpr std::string_view kExifMark("Exif\0\0", 6);

ImageSize png_size(std::string_view file);
ImageSize jpeg_size(std::string_view file);
ImageSize webp_size(std::string_view file);

StoredImage decode_png(std::string_view file);
StoredImage decode_jpeg(std::string_view file);
StoredImage decode_webp(std::string_view file);

}  // namespace reprise
