#include "models/images/image_reader.h"

#include <optional>
#include <utility>

#include <openssl/evp.h>

#include "kernels/support/format.h"
#include "models/images/resize.h"
#include "runtime/support/work_meter.h"

namespace reprise {
namespace {

constexpr size_t kFilesInMemo = 1 << 14;

Image::Key sha256_of(std::initializer_list<std::string_view> parts) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  bool works = hash && EVP_DigestInit(hash.get(), EVP_sha256()) == 1;
  for (const std::string_view part : parts) {
    // With its length, no part can pass for the end of another.
    const uint64_t length = part.size();
    works = works && EVP_DigestUpdate(hash.get(), &length, sizeof(length)) == 1 &&
            EVP_DigestUpdate(hash.get(), part.data(), part.size()) == 1;
  }
  Image::Key key;
  if (!works ||
      EVP_DigestFinal(hash.get(), reinterpret_cast<unsigned char*>(key.data()), nullptr) != 1)
    throw Error("OpenSSL cannot compute SHA-256", ErrorCode::kInternal);
  return key;
}

/// Tells a server's meter of the memory that decoding takes for a while.
class PassingCharge {
 public:
  explicit PassingCharge(size_t bytes) : bytes_(bytes) { WorkMeter::charge(bytes); }
  PassingCharge(const PassingCharge&) = delete;
  PassingCharge& operator=(const PassingCharge&) = delete;
  ~PassingCharge() { WorkMeter::refund(bytes_); }

 private:
  size_t bytes_;
};

}  // namespace

Image ImageReader::with_grid(ImageSize resized_size) const {
  return {.rows = resized_size.height / shape_.token_side,
          .columns = resized_size.width / shape_.token_side,
          .opening_id = markup_.opening,
          .id = markup_.image};
}

std::shared_ptr<const Image> ImageReader::outline(ImageSize size) const {
  return std::make_shared<const Image>(with_grid(size_for_tower(size, shape_)));
}

std::shared_ptr<const Image> ImageReader::read(Bitmap bitmap, std::string_view salt) const {
  const ImageSize size = size_for_tower(bitmap.size, shape_);
  Image image = with_grid(size);
  const auto levels =
      std::make_shared<const std::vector<uint8_t>>(resized(std::move(bitmap), size).levels);
  image.key = sha256_of({identity_,
                         salt,
                         text("{} x {}", image.columns, image.rows),
                         {reinterpret_cast<const char*>(levels->data()), levels->size()}});
  image.pixels = [levels] { return Image::Pixels(levels); };
  image.held_bytes = levels->size();
  return std::make_shared<const Image>(std::move(image));
}

std::shared_ptr<const Image> ImageReader::read(std::string file, std::string_view salt) const {
  const Image::Key file_key = sha256_of({salt, file});
  std::optional<Memo::mapped_type> known;
  {
    const std::scoped_lock lock(mutex_);
    for (const Memo* memo : {&newer_, &older_}) {
      if (const auto found = memo->find(file_key); found != memo->end()) known = found->second;
    }
  }
  std::shared_ptr<const Image> image;
  if (known) {
    Image lazy = with_grid(known->second);
    lazy.key = known->first;
    lazy.held_bytes = file.size();
    lazy.pixels = [bytes = std::move(file), size = known->second] {
      return std::make_shared<const std::vector<uint8_t>>(
          resized(decode_image(bytes), size).levels);
    };
    image = std::make_shared<const Image>(std::move(lazy));
  } else {
    // The most is taken by a WebP file: two canvases, its own pixels, and then ours.
    constexpr int64_t kBytesForPixel = 12;
    const ImageSize size = declared_size(file);
    WorkMeter::charge(3 * size_for_tower(size, shape_).pixels());
    const PassingCharge decoding(kBytesForPixel * size.pixels());
    image = read(decode_image(file), salt);
  }
  const std::scoped_lock lock(mutex_);
  if (newer_.size() == kFilesInMemo) older_ = std::exchange(newer_, {});
  newer_[file_key] = {image->key,
                      {image->columns * shape_.token_side, image->rows * shape_.token_side}};
  return image;
}

}  // namespace reprise
