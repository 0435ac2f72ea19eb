#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "kernels/step/token.h"

namespace reprise {

/// An image in the size that a vision tower takes.
struct Image {
  using Key = std::array<uint32_t, 8>;
  using Pixels = std::shared_ptr<const std::vector<uint8_t>>;

  /// A SHA-256 of all that its embeddings depend on, and of its owner's salt.
  Key key = {};
  /// Of tokens.
  int32_t rows = 0;
  int32_t columns = 0;
  /// The id of the token before it, and that of each of its own.
  TokenId opening_id = 0;
  TokenId id = 0;
  /// Gives them line after line, with a byte for each colour. It is called only to encode them.
  std::function<Pixels()> pixels;
  /// The host memory that `pixels` keeps.
  size_t held_bytes = 0;

  int32_t tokens() const { return rows * columns; }
};

/// An image's tokens are at positions [start, end) of a sequence.
struct PlacedImage {
  int32_t start = 0;
  std::shared_ptr<const Image> image;

  int32_t end() const { return start + image->tokens(); }
};

/// Refuses images that are out of order, lack a token before them, pass the sequence's `length`, or
/// have more than `most_tokens`.
void check_images(std::span<const PlacedImage> images, int64_t length, int32_t most_tokens,
                  int32_t vocabulary);

/// All images have the same ids, so for the cache each token of one is replaced by a negative
/// number from its key. So is the token before it, which puts 62 bits of the key before the
/// earliest cut that could hand over one of its rows. `tokens` start at position `first`.
void apply_image_keys(std::span<const PlacedImage> images, int32_t first,
                      std::span<TokenId> tokens);

/// The id of a token at that position, which may have been replaced by a key.
TokenId without_image_key(std::span<const PlacedImage> images, int32_t position, TokenId token);

}  // namespace reprise
