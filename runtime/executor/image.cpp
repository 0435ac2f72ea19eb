#include "runtime/executor/image.h"

#include <algorithm>

#include "kernels/support/format.h"
#include "kernels/support/random.h"

namespace reprise {

void check_images(std::span<const PlacedImage> images, int64_t length, int32_t most_tokens,
                  int32_t vocabulary) {
  if (!images.empty() && most_tokens == 0) fail("this model reads text only");
  int32_t end = 0;
  for (const auto& [start, image] : images) {
    const int64_t tokens = int64_t{image->rows} * image->columns;
    if (image->rows < 1 || image->columns < 1 || tokens > most_tokens)
      fail("an image has {} x {} tokens; the limit is {}", image->columns, image->rows,
           grouped(most_tokens));
    if (start <= end || start + tokens > length)
      fail("an image of {} tokens cannot start at position {}", grouped(tokens), grouped(start));
    for (const TokenId id : {image->opening_id, image->id}) {
      if (id < 0 || id >= vocabulary)
        fail("an image's token id {} is out of range; the vocabulary has {} entries", id,
             grouped(vocabulary));
    }
    if (!image->pixels) fail("an image has no pixels");
    end = static_cast<int32_t>(start + tokens);
  }
}

void apply_image_keys(std::span<const PlacedImage> images, int32_t first,
                      std::span<TokenId> tokens) {
  for (const PlacedImage& placed : images) {
    const Image::Key& key = placed.image->key;
    const int64_t end = std::min<int64_t>(placed.end(), first + std::ssize(tokens));
    for (int64_t at = std::max(placed.start - 1, first); at < end; ++at) {
      const size_t index = at - (placed.start - 1);
      // Later rounds differ from the first, or a lookup of drafts would see a repetition.
      const uint32_t bits = key[index % key.size()] ^ scramble(index / key.size());
      tokens[at - first] = ~static_cast<TokenId>(bits >> 1);
    }
  }
}

TokenId without_image_key(std::span<const PlacedImage> images, int32_t position, TokenId token) {
  if (token >= 0) return token;
  const auto found = std::ranges::upper_bound(images, position, {}, &PlacedImage::end);
  if (found == images.end() || position < found->start - 1) return token;
  return position < found->start ? found->image->opening_id : found->image->id;
}

}  // namespace reprise
