#include "runtime/executor/image_store.h"

#include <algorithm>

#include "kernels/support/format.h"
#include "runtime/executor/page_window.h"

namespace reprise {
namespace {

/// Consecutive rows of a step that lie in one image.
struct ImageRows {
  const Image* image;
  int32_t first_token;
  std::span<StepRow> rows;
};

std::vector<ImageRows> rows_in_images(std::span<const Run> runs, std::span<StepRow> rows) {
  std::vector<ImageRows> found;
  for (const Run& run : runs) {
    const int32_t start = rows.front().position;
    const int32_t end = start + static_cast<int32_t>(run.tokens.size());
    auto placed = std::ranges::upper_bound(run.images, start, {}, &PlacedImage::end);
    for (; placed != run.images.end() && placed->start < end; ++placed) {
      const int32_t first = std::max(start, placed->start);
      found.push_back({placed->image.get(), first - placed->start,
                       rows.subspan(first - start, std::min(end, placed->end()) - first)});
    }
    rows = rows.subspan(run.tokens.size());
  }
  return found;
}

int32_t pages_of(const Image& image) { return divide_up(image.tokens(), kImagePageTokens); }

}  // namespace

int32_t ImageStore::pages_for(int32_t most_tokens, int32_t rows) {
  return 2 * divide_up(most_tokens, kImagePageTokens) + divide_up(rows, kImagePageTokens);
}

ImageStore::ImageStore(ImageTower& tower, std::byte* arena, std::byte* memory, int32_t pages,
                       int32_t width)
    : tower_(tower), arena_(arena), pages_(pages), width_(width) {
  for (int64_t page = pages; page-- > 0;)
    free_.push_back(reinterpret_cast<Bf16*>(memory) + page * kImagePageTokens * width);
}

void ImageStore::attach(std::span<const Run> runs, std::span<StepRow> rows) {
  const std::vector<ImageRows> pieces = rows_in_images(runs, rows);
  std::map<Image::Key, const Image*> images;
  int64_t pages = 0;
  for (const ImageRows& piece : pieces) {
    if (images.emplace(piece.image->key, piece.image).second) pages += pages_of(*piece.image);
  }
  if (pages > pages_)
    throw WindowFull(
        text("the images of a step take {} pages; there are {}", grouped(pages), grouped(pages_)));

  // Those that are here must not make room for the others.
  ++step_;
  for (const auto& [key, image] : images) {
    if (const auto found = entries_.find(key); found != entries_.end())
      found->second.last_step = step_;
  }
  for (const auto& [key, image] : images) {
    if (!entries_.contains(key)) add(*image);
  }
  for (auto [image, token, own] : pieces) {
    const Entry& entry = entries_.at(image->key);
    for (StepRow& row : own) {
      row.embedding = entry.pages.at(token / kImagePageTokens) + token % kImagePageTokens * width_;
      ++token;
    }
  }
}

// The device works in order, so a page may be given away while a queued step has yet to read it.
void ImageStore::add(const Image& image) {
  Image::Pixels pixels;
  try {
    pixels = image.pixels();
  } catch (const std::bad_alloc&) {
    throw WindowFull("not enough host memory for an image's pixels");
  }
  const int32_t wanted = pages_of(image);
  while (std::ssize(free_) < wanted) {
    const auto oldest = std::ranges::min_element(
        entries_, {}, [](const auto& entry) { return entry.second.last_step; });
    free_.insert(free_.end(), oldest->second.pages.begin(), oldest->second.pages.end());
    entries_.erase(oldest);
  }
  const std::span<Bf16* const> pages = std::span(free_).last(wanted);
  tower_.encode(image, *pixels, arena_, pages);
  entries_[image.key] = {{pages.begin(), pages.end()}, step_};
  free_.resize(free_.size() - wanted);
  ++encoded_;
}

}  // namespace reprise
