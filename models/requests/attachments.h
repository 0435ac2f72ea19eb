#pragma once

#include <optional>
#include <string>
#include <vector>

#include "models/text/model_text.h"
#include "runtime/executor/image.h"

namespace reprise {

inline constexpr int32_t kMaxImagesInRequest = 512;
inline constexpr int64_t kMaxPixelsInRequest = int64_t{1} << 30;

/// What stands for an image in a prompt's text. Each of its tokens has the middle one's id.
inline constexpr std::string_view kImageTokens[] = {"<|vision_start|>", "<|image_pad|>",
                                                    "<|vision_end|>"};

/// "an image", "a sound", "a video" or "a file", for the type of a part that is no text.
std::string_view medium_of(std::string_view type);
/// What the model is told of a part that it cannot read.
std::string notice_of(std::string_view medium, bool model_reads_images = false);

/// The parts of a request's messages that are no text. While the messages are arranged and
/// rendered, each is a placeholder in their text, which no client can guess.
class Attachments {
 public:
  /// Returns the placeholder. `part` must outlive this object.
  std::string add(const OrderedJson& part, const std::string& type, const std::string& place);
  bool empty() const { return parts_.empty(); }

  /// Checks the limits on all images, and then reads each. Unless it `decodes`, they only have
  /// their sizes, as they do if they could not fit the context. A part's own fault is kept for
  /// later.
  void read(const ModelText& model, std::string_view salt, bool decodes);
  /// Replaces the placeholders of the parts that were not read by notices, or `refuses` the first.
  void leave_out_unread(std::string& content, bool refuses) const;
  /// Replaces the others by kImageTokens, and notes the order in which the chat has them.
  void mark_up(ChatText& chat);
  /// Gives each image of a prompt with that markup all of its tokens.
  std::vector<PlacedImage> expand(Prompt& prompt, const ModelText& model) const;

 private:
  struct Part {
    const OrderedJson* json = nullptr;
    std::string type;
    std::string place;
    /// Null if it was not read.
    std::shared_ptr<const Image> image;
    /// Why an image was not.
    std::string fault;
  };

  /// The part whose placeholder starts at `at`, or null if a template has cut it.
  const Part* part_at(std::string_view words, size_t at) const;

  /// Starts each placeholder.
  std::string mark_;
  std::vector<Part> parts_;
  bool model_reads_images_ = false;
  std::vector<std::shared_ptr<const Image>> shown_;
};

}  // namespace reprise
