#include "models/images/decoding.h"

#include <algorithm>
#include <memory>

#include <libexif/exif-data.h>

#include "kernels/support/format.h"
#include "models/images/formats.h"
#include "runtime/support/work_meter.h"

namespace reprise {
namespace {

struct ImageFormat {
  ImageSize (*size)(std::string_view);
  StoredImage (*decode)(std::string_view);
};

// Clients often name the wrong media type, so the first bytes decide.
ImageFormat image_format_of(std::string_view file) {
  if (file.starts_with("\x89PNG")) return {png_size, decode_png};
  if (file.starts_with("\xFF\xD8\xFF")) return {jpeg_size, decode_jpeg};
  if (file.starts_with("RIFF") && file.size() >= 12 && file.substr(8, 4) == "WEBP")
    return {webp_size, decode_webp};
  fail("it is neither PNG, JPEG nor WebP");
}

/// From 1 to 8. A block that cannot be read gives 1, which is upright.
int32_t orientation_in(std::string exif) {
  if (exif.empty()) return 1;
  if (!exif.starts_with(kExifMark)) exif.insert(0, kExifMark);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(exif.data()), exif.size()),
      exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < sizeof(ExifShort))
    return 1;
  const int32_t value = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return value >= 1 && value <= 8 ? value : 1;
}

Bitmap upright(Bitmap stored, int32_t orientation) {
  if (orientation == 1) return stored;
  const auto [width, height] = stored.size;
  const bool is_transposed = orientation >= 5;
  // Whether the stored columns, and the stored lines, are taken from their far end.
  const bool flips_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool flips_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Bitmap turned{is_transposed ? ImageSize{height, width} : stored.size,
                std::vector<uint8_t>(stored.levels.size())};
  for (int64_t y = 0; y < height; ++y) {
    WorkMeter::step(width / 64);
    for (int64_t x = 0; x < width; ++x) {
      const int64_t from = (flips_y ? height - 1 - y : y) * width + (flips_x ? width - 1 - x : x);
      std::copy_n(&stored.levels[3 * from], 3,
                  &turned.levels[3 * (is_transposed ? x * height + y : y * width + x)]);
    }
  }
  return turned;
}

}  // namespace

ImageSize declared_size(std::string_view file) {
  if (file.size() > kMaxImageBytes)
    fail("it has {}; the limit is {}", mebibytes(file.size()), mebibytes(kMaxImageBytes));
  const ImageSize size = image_format_of(file).size(file);
  if (size.pixels() < 1 || size.pixels() > kMaxImagePixels)
    fail("it has {} x {} pixels; the limit is {} in all", grouped(size.width), grouped(size.height),
         grouped(kMaxImagePixels));
  if (std::max(size.width, size.height) >
      int64_t{kMaxAspectRatio} * std::min(size.width, size.height))
    fail("it has {} x {} pixels; one side may be {} times the other", grouped(size.width),
         grouped(size.height), kMaxAspectRatio);
  return size;
}

Bitmap decode_image(std::string_view file) {
  declared_size(file);
  StoredImage stored = image_format_of(file).decode(file);
  return upright(std::move(stored.bitmap), orientation_in(std::move(stored.exif)));
}

}  // namespace reprise
