#pragma once

#include <map>

#include "kernels/step/step_plan.h"
#include "runtime/executor/image_tower.h"
#include "runtime/executor/run.h"

namespace reprise {

/// The embeddings of the latest images, on the device. An image that several steps read, or that
/// comes again after other text, is thus encoded once.
class ImageStore {
 public:
  /// Enough for any one run of `rows` rows, whose ends may each lie in an image of `most_tokens`.
  static int32_t pages_for(int32_t most_tokens, int32_t rows);

  /// `memory` has that many pages of rows of `width` values. The tower may use `arena` between
  /// steps.
  ImageStore(ImageTower& tower, std::byte* arena, std::byte* memory, int32_t pages, int32_t width);

  /// Points the rows that lie in images to their embeddings, and queues the encoding of those that
  /// are absent. Throws WindowFull if the step's images do not fit together.
  void attach(std::span<const Run> runs, std::span<StepRow> rows);
  int64_t encoded() const { return encoded_; }

 private:
  struct Entry {
    std::vector<Bf16*> pages;
    int64_t last_step = 0;
  };

  void add(const Image& image);

  ImageTower& tower_;
  std::byte* arena_;
  int32_t pages_;
  int32_t width_;
  std::vector<Bf16*> free_;
  std::map<Image::Key, Entry> entries_;
  int64_t step_ = 0;
  int64_t encoded_ = 0;
};

}  // namespace reprise
