#pragma once

#include <map>
#include <mutex>
#include <string>

#include "models/images/decoding.h"
#include "runtime/executor/image.h"
#include "runtime/program/tower.h"

namespace reprise {

/// Turns files into the images that one vision tower takes. Any thread may use it.
class ImageReader {
 public:
  /// The tokens that stand before an image, and for each of its own.
  struct Markup {
    TokenId opening = 0;
    TokenId image = 0;
  };

  /// `identity` is that of `tower_identity_of`.
  ImageReader(TowerShape shape, std::string identity, Markup markup)
      : shape_(shape), identity_(std::move(identity)), markup_(markup) {}

  const Markup& markup() const { return markup_; }

  /// An image of that size without its key or pixels, which serves to count its tokens.
  std::shared_ptr<const Image> outline(ImageSize size) const;
  /// An agent sends all of its screenshots with each turn. So a file that was read with this salt
  /// is not decoded again, unless its embeddings turn out to be needed.
  std::shared_ptr<const Image> read(std::string file, std::string_view salt) const;
  std::shared_ptr<const Image> read(Bitmap bitmap, std::string_view salt) const;

 private:
  /// The keys of the latest files, and the sizes that they were given.
  using Memo = std::map<Image::Key, std::pair<Image::Key, ImageSize>>;

  Image with_grid(ImageSize resized_size) const;

  TowerShape shape_;
  std::string identity_;
  Markup markup_;
  mutable std::mutex mutex_;
  /// When the newer is full, it takes the older's place.
  mutable Memo newer_;
  mutable Memo older_;
};

}  // namespace reprise
