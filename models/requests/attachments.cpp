#include "models/requests/attachments.h"

#include <charconv>
#include <random>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/images/image_reader.h"
#include "models/requests/base64.h"
#include "runtime/support/work_meter.h"

namespace reprise {
namespace {

constexpr std::string_view kAnImage = "an image";
/// A placeholder is as long as the markup, so that replacing it moves no offset.
constexpr size_t kPlaceholderBytes =
    kImageTokens[0].size() + kImageTokens[1].size() + kImageTokens[2].size();
constexpr size_t kIndexDigits = 10;

/// Null unless the field is a string.
const std::string* string_at(const OrderedJson& part, std::initializer_list<const char*> path) {
  const OrderedJson* value = &part;
  for (const char* name : path) {
    if (!value->is_object() || !value->contains(name)) return nullptr;
    value = &value->at(name);
  }
  return value->get_ptr<const std::string*>();
}

/// In the form of any of the APIs, of MCP or of transformers.
std::string_view base64_in(const OrderedJson& part) {
  for (const std::string* data : {string_at(part, {"source", "data"}), string_at(part, {"data"})}) {
    if (data != nullptr) return *data;
  }
  for (const std::string* url :
       {string_at(part, {"image_url", "url"}), string_at(part, {"image_url"}),
        string_at(part, {"source", "url"}), string_at(part, {"image"}), string_at(part, {"url"})}) {
    if (url == nullptr || !url->starts_with("data:")) continue;
    const size_t comma = url->find(',');
    if (comma == std::string::npos || !std::string_view(*url).substr(0, comma).ends_with(";base64"))
      fail("its data URL must be in base64");
    return std::string_view(*url).substr(comma + 1);
  }
  fail("it has no data of its own; no URL is fetched and no path is opened, so send it in base64");
}

std::string file_in(const OrderedJson& part) {
  const std::string_view encoded = base64_in(part);
  // Line breaks may add a little.
  if (encoded.size() > kMaxImageBytes / 2 * 3)
    fail("it has {}; the limit is {}", mebibytes(encoded.size() / 4 * 3),
         mebibytes(kMaxImageBytes));
  WorkMeter::charge(encoded.size());
  return from_base64(encoded);
}

/// Takes [begin, end) out of the ranges in which special tokens are plain text.
void allow_markup(std::vector<EncodeOptions::Range>& plain, size_t begin, size_t end) {
  const auto around = std::ranges::find_if(
      plain, [&](const auto& range) { return range.begin <= begin && end <= range.end; });
  if (around == plain.end()) return;
  const EncodeOptions::Range after{end, std::exchange(around->end, begin)};
  plain.insert(around + 1, after);
  std::erase_if(plain, [](const auto& range) { return range.begin == range.end; });
}

}  // namespace

std::string_view medium_of(std::string_view type) {
  for (const auto& [word, medium] : {std::pair<const char*, std::string_view>{"image", kAnImage},
                                     {"screenshot", kAnImage},
                                     {"audio", "a sound"},
                                     {"video", "a video"}}) {
    if (type.find(word) != std::string_view::npos) return medium;
  }
  return "a file";
}

std::string notice_of(std::string_view medium, bool model_reads_images) {
  if (model_reads_images && medium == kAnImage)
    return "[Left out: an image that could not be read.]";
  return text("[Left out: {}. This model reads text {}only.]", medium,
              model_reads_images ? "and images " : "");
}

std::string Attachments::add(const OrderedJson& part, const std::string& type,
                             const std::string& place) {
  if (mark_.empty()) {
    std::random_device source;
    mark_ = text("[{:08x}{:08x}{:08x}{:08x}", source(), source(), source(), source());
  }
  WorkMeter::charge(2 * sizeof(Part) + type.size() + place.size());
  parts_.push_back({&part, type, place});
  static_assert(1 + 32 + kIndexDigits == kPlaceholderBytes);
  return text("{}{:010}", mark_, parts_.size() - 1);
}

const Attachments::Part* Attachments::part_at(std::string_view words, size_t at) const {
  const std::string_view digits = words.substr(at + mark_.size(), kIndexDigits);
  size_t index = 0;
  const char* end = std::from_chars(digits.begin(), digits.end(), index).ptr;
  return end == digits.begin() + kIndexDigits && index < parts_.size() ? &parts_[index] : nullptr;
}

void Attachments::read(const ModelText& model, std::string_view salt, bool decodes) {
  const ImageReader* reader = model.extras().images.get();
  model_reads_images_ = reader != nullptr;
  if (reader == nullptr) return;
  const auto is_image = [](const Part& part) { return medium_of(part.type) == kAnImage; };
  if (const int64_t count = std::ranges::count_if(parts_, is_image); count > kMaxImagesInRequest)
    fail("the request has {} images; the limit is {}", grouped(count), kMaxImagesInRequest);
  const auto noting_fault = [](Part& part, const auto& make) {
    try {
      part.image = make();
    } catch (const Error& error) {
      part.image = nullptr;
      part.fault = error.what();
    }
  };

  std::vector<std::pair<Part*, std::string>> files;
  int64_t pixels = 0;
  int64_t tokens = 0;
  for (Part& part : parts_) {
    if (!is_image(part)) continue;
    noting_fault(part, [&] {
      std::string file = file_in(*part.json);
      const ImageSize size = declared_size(file);
      pixels += size.pixels();
      files.emplace_back(&part, std::move(file));
      return reader->outline(size);
    });
    if (part.image) tokens += part.image->tokens();
  }
  if (pixels > kMaxPixelsInRequest)
    fail("the request's images have {} pixels; the limit is {}", grouped(pixels),
         grouped(kMaxPixelsInRequest));
  if (!decodes || tokens > model.extras().context) return;
  for (auto& [part, file] : files)
    noting_fault(*part, [&] { return reader->read(std::move(file), salt); });
}

void Attachments::leave_out_unread(std::string& content, bool refuses) const {
  if (empty()) return;
  std::string result;
  size_t done = 0;
  for (size_t at = content.find(mark_); at != std::string::npos; at = content.find(mark_, at + 1)) {
    const Part* part = part_at(content, at);
    if (part == nullptr || part->image) continue;
    const std::string_view medium = medium_of(part->type);
    if (refuses && !part->fault.empty())
      fail("{} is an image that cannot be read: {}", part->place, part->fault);
    if (refuses)
      fail("{} is {} ({}); this model reads text {}only", part->place, medium,
           printable(part->type), model_reads_images_ ? "and images " : "");
    result.append(content, done, at - done).append(notice_of(medium, model_reads_images_));
    done = at + kPlaceholderBytes;
  }
  if (done > 0) content.replace(0, done, result);
}

void Attachments::mark_up(ChatText& chat) {
  if (empty()) return;
  const std::string markup = text("{}{}{}", kImageTokens[0], kImageTokens[1], kImageTokens[2]);
  for (size_t at = chat.text.find(mark_); at != std::string::npos; at = chat.text.find(mark_, at)) {
    const Part* part = part_at(chat.text, at);
    if (part == nullptr || !part->image || std::ssize(shown_) == kMaxImagesInRequest)
      fail("the chat template cuts or repeats the messages that have images");
    WorkMeter::step(chat.plain.size());
    shown_.push_back(part->image);
    chat.text.replace(at, markup.size(), markup);
    allow_markup(chat.plain, at, at + markup.size());
  }
}

std::vector<PlacedImage> Attachments::expand(Prompt& prompt, const ModelText& model) const {
  if (shown_.empty()) return {};
  const TokenId opening = model.extras().images->markup().opening;
  const TokenId id = model.extras().images->markup().image;
  const std::vector<TokenId> marked = std::exchange(prompt.tokens, {});
  std::vector<PlacedImage> images;
  auto boundary = prompt.boundaries.begin();
  size_t found = 0;
  for (int32_t at = 0; at < std::ssize(marked); ++at) {
    const auto position = static_cast<int32_t>(prompt.tokens.size());
    while (boundary != prompt.boundaries.end() && *boundary == at) *boundary++ = position;
    prompt.tokens.push_back(marked[at]);
    if (marked[at] != id || at == 0 || marked[at - 1] != opening || found++ >= shown_.size())
      continue;
    const PlacedImage& placed = images.emplace_back(PlacedImage{position, shown_[found - 1]});
    WorkMeter::charge(2 * sizeof(TokenId) * placed.image->tokens());
    prompt.tokens.resize(placed.end(), id);
  }
  if (found != shown_.size())
    fail("the prompt has {} markups of images, and the messages have {} images", found,
         shown_.size());
  return images;
}

}  // namespace reprise
