#include <memory>

#include <webp/demux.h>

#include "kernels/support/format.h"
#include "models/images/formats.h"

namespace reprise {
namespace {

WebPData webp_data_of(std::string_view file) {
  return {reinterpret_cast<const uint8_t*>(file.data()), file.size()};
}

[[noreturn]] void refuse_webp() { fail("the WebP file is damaged or cut short"); }

}  // namespace

ImageSize webp_size(std::string_view file) {
  const WebPData data = webp_data_of(file);
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemux(&data),
                                                                    WebPDemuxDelete);
  if (!chunks) refuse_webp();
  return {static_cast<int32_t>(WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_WIDTH)),
          static_cast<int32_t>(WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_HEIGHT))};
}

// The decoder of animations also reads a still image.
StoredImage decode_webp(std::string_view file) {
  const WebPData data = webp_data_of(file);
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  uint8_t* rgba = nullptr;
  int time = 0;
  if (!decoder || WebPAnimDecoderGetNext(decoder.get(), &rgba, &time) == 0) refuse_webp();
  StoredImage image{{webp_size(file)}};
  std::vector<uint8_t>& levels = image.bitmap.levels;
  levels.resize(3 * image.bitmap.size.pixels());
  for (size_t i = 0; i < levels.size(); ++i) levels[i] = rgba[i + i / 3];
  WebPChunkIterator exif;
  if (WebPDemuxGetChunk(WebPAnimDecoderGetDemuxer(decoder.get()), "EXIF", 1, &exif) != 0) {
    image.exif.assign(exif.chunk.bytes, exif.chunk.bytes + exif.chunk.size);
    WebPDemuxReleaseChunkIterator(&exif);
  }
  return image;
}

}  // namespace reprise
