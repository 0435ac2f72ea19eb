#include <algorithm>
#include <memory>
#include <new>

#include <png.h>

#include "kernels/support/format.h"
#include "models/images/formats.h"
#include "runtime/support/work_meter.h"

namespace reprise {
namespace {

class PngReader {
 public:
  explicit PngReader(std::string_view file) : rest_(file) {
    const auto refuse = [](png_structp, const char* cause) {
      fail("the PNG file is damaged: {}", printable(cause));
    };
    structs_.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, refuse,
                                          [](png_structp, const char*) {});
    structs_.info = png_create_info_struct(structs_.png);
    if (structs_.info == nullptr) throw std::bad_alloc();
    png_set_read_fn(structs_.png, &rest_, take);
    // The caller's limit gives the better message.
    png_set_user_limits(structs_.png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    // Texts and profiles are not used, and a small file can hold thousands that inflate to
    // megabytes.
    png_set_keep_unknown_chunks(structs_.png, PNG_HANDLE_CHUNK_NEVER,
                                reinterpret_cast<png_const_bytep>("zTXt\0iTXt\0tEXt\0iCCP\0sPLT"),
                                5);
    png_read_info(structs_.png, structs_.info);
  }

  ImageSize size() const {
    return {static_cast<int32_t>(png_get_image_width(structs_.png, structs_.info)),
            static_cast<int32_t>(png_get_image_height(structs_.png, structs_.info))};
  }

  StoredImage decode() {
    auto& [png, info] = structs_;
    // Pillow takes the upper byte of 16 bits, but for plain grey, which it cuts off at 255.
    const bool clips =
        png_get_color_type(png, info) == PNG_COLOR_TYPE_GRAY && png_get_bit_depth(png, info) == 16;
    png_set_expand(png);
    png_set_strip_alpha(png);
    if (!clips) {
      png_set_strip_16(png);
      png_set_gray_to_rgb(png);
    }
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    StoredImage image{{size()}};
    std::vector<uint8_t>& levels = image.bitmap.levels;
    const size_t line = size_t{3} * size().width;
    levels.reserve(line * size().height);
    for (int pass = 0; pass < passes; ++pass) {
      for (size_t first = 0; first < line * size().height; first += line) {
        WorkMeter::step(line / 256);
        if (pass == 0) levels.resize(first + line);
        png_read_row(png, &levels[first], nullptr);
      }
    }
    for (size_t first = 0; clips && first < levels.size(); first += line) clip_grey(&levels[first]);
    image.exif = exif();
    return image;
  }

 private:
  struct Structs {
    Structs() = default;
    Structs(const Structs&) = delete;
    Structs& operator=(const Structs&) = delete;
    ~Structs() { png_destroy_read_struct(&png, &info, nullptr); }

    png_structp png = nullptr;
    png_infop info = nullptr;
  };

  static void take(png_structp png, png_bytep to, size_t count) {
    auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
    if (count > rest.size()) fail("the PNG file is cut short");
    std::copy_n(rest.begin(), count, to);
    rest.remove_prefix(count);
  }

  /// Widens a line in place, from its end.
  void clip_grey(uint8_t* line) const {
    for (size_t x = size().width; x-- > 0;) {
      const uint8_t level = line[2 * x] != 0 ? 255 : line[2 * x + 1];
      std::fill_n(line + 3 * x, 3, level);
    }
  }

  /// It may follow the pixels. They are whole, so whatever is wrong after them does no harm.
  std::string exif() {
    try {
      png_read_end(structs_.png, structs_.info);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
    png_uint_32 bytes = 0;
    png_bytep data = nullptr;
    png_get_eXIf_1(structs_.png, structs_.info, &bytes, &data);
    return {data, data + bytes};
  }

  std::string_view rest_;
  Structs structs_;
};

}  // namespace

ImageSize png_size(std::string_view file) { return PngReader(file).size(); }
StoredImage decode_png(std::string_view file) { return PngReader(file).decode(); }

}  // namespace reprise
