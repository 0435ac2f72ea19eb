#include <cstdio>
#include <memory>

// jerror.h needs the other first.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "kernels/support/format.h"
#include "models/images/formats.h"
#include "runtime/support/work_meter.h"

namespace reprise {
namespace {

/// Each scan of a progressive file passes over all pixels, and may take a few bytes. Encoders write
/// about ten.
constexpr int kMaxJpegScans = 100;

class JpegReader {
 public:
  explicit JpegReader(std::string_view file) {
    state_.err = jpeg_std_error(&errors_);
    errors_.error_exit = refuse;
    // Left to itself, the library paints what is missing grey.
    errors_.emit_message = [](j_common_ptr state, int) {
      if (state->err->msg_code == JWRN_JPEG_EOF) fail("the JPEG file is cut short");
    };
    jpeg_create_decompress(&state_);
    owner_.reset(&state_);
    progress_.progress_monitor = watch;
    state_.progress = &progress_;
    jpeg_mem_src(&state_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
  }

  ImageSize read_header() {
    jpeg_read_header(&state_, TRUE);
    return {static_cast<int32_t>(state_.image_width), static_cast<int32_t>(state_.image_height)};
  }

  StoredImage decode() {
    jpeg_save_markers(&state_, JPEG_APP0 + 1, 0xFFFF);
    StoredImage image{{read_header()}};
    for (jpeg_saved_marker_ptr marker = state_.marker_list; marker != nullptr;
         marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (image.exif.empty() && data.starts_with(kExifMark)) image.exif = data;
    }
    const bool has_inks = state_.num_components == 4;
    state_.out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(&state_);
    std::vector<uint8_t>& levels = image.bitmap.levels;
    levels.reserve(3 * image.bitmap.size.pixels());
    std::vector<uint8_t> line(size_t{state_.output_width} * state_.output_components);
    while (state_.output_scanline < state_.output_height) {
      uint8_t* start = line.data();
      jpeg_read_scanlines(&state_, &start, 1);
      if (!has_inks) levels.insert(levels.end(), line.begin(), line.end());
      // Files hold each ink as the light that it leaves.
      for (size_t at = 0; has_inks && at < line.size(); at += 4) {
        for (size_t i = at; i < at + 3; ++i) levels.push_back((line[i] * line[at + 3] + 127) / 255);
      }
    }
    return image;
  }

 private:
  static void refuse(j_common_ptr state) {
    char cause[JMSG_LENGTH_MAX];
    state->err->format_message(state, cause);
    fail("the JPEG file cannot be read: {}", printable(cause));
  }

  static void watch(j_common_ptr common) {
    const auto* state = reinterpret_cast<j_decompress_ptr>(common);
    if (state->input_scan_number > kMaxJpegScans)
      fail("the JPEG file has more than {} scans, which is the limit", kMaxJpegScans);
    WorkMeter::step(state->image_width / 64);
  }

  jpeg_decompress_struct state_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner_{
      nullptr, jpeg_destroy_decompress};
};

}  // namespace

ImageSize jpeg_size(std::string_view file) { return JpegReader(file).read_header(); }
StoredImage decode_jpeg(std::string_view file) { return JpegReader(file).decode(); }

}  // namespace reprise
