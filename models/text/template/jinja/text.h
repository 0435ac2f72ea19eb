#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::jinja {

/// Names a piece of the caller's data, such as one message.
using Source = int32_t;
/// The template's own text.
inline constexpr Source kNoSource = -1;

/// A UTF-8 string that remembers which of its bytes came from which source.
class Text {
 public:
  struct Span {
    uint32_t begin;
    uint32_t end;
    Source source;
  };

  Text() = default;
  explicit Text(std::string_view bytes, Source source = kNoSource) { append(bytes, source); }

  std::string_view view() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  /// Ascending, disjoint and never empty. Bytes outside them have no source.
  const std::vector<Span>& spans() const { return spans_; }
  Source source_at(size_t offset) const;

  void append(std::string_view bytes, Source source = kNoSource);
  /// Appends bytes [begin, end) of another Text with their sources.
  void append(const Text& other, size_t begin, size_t end);
  void append(const Text& other) { append(other, 0, other.size()); }
  Text slice(size_t begin, size_t end) const;

  /// The first span that ends after `offset`.
  std::vector<Span>::const_iterator span_after(size_t offset) const;

 private:
  void mark(size_t begin, size_t end, Source source);

  std::string bytes_;
  std::vector<Span> spans_;
};

}  // namespace reprise::jinja
