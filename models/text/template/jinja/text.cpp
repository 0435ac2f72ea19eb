#include "models/text/template/jinja/text.h"

#include <algorithm>

#include "kernels/support/format.h"
#include "models/text/template/jinja/limits.h"

namespace reprise::jinja {

std::vector<Text::Span>::const_iterator Text::span_after(size_t offset) const {
  return std::partition_point(spans_.begin(), spans_.end(),
                              [&](const Span& span) { return span.end <= offset; });
}

Source Text::source_at(size_t offset) const {
  const auto span = span_after(offset);
  return span != spans_.end() && span->begin <= offset ? span->source : kNoSource;
}

void Text::append(std::string_view bytes, Source source) {
  const size_t begin = size();
  if (bytes.size() > kMaxStringBytes - begin) {
    fail("a string or the output grows past the limit of {}", mebibytes(kMaxStringBytes));
  }
  Budget::step();
  Budget::write(bytes.size());
  bytes_ += bytes;
  if (source != kNoSource) mark(begin, size(), source);
}

void Text::append(const Text& other, size_t begin, size_t end) {
  const size_t base = size();
  append(other.view().substr(begin, end - begin));
  for (auto span = other.span_after(begin); span != other.spans_.end() && span->begin < end;
       ++span) {
    mark(base + std::max<size_t>(span->begin, begin) - begin,
         base + std::min<size_t>(span->end, end) - begin, span->source);
  }
}

Text Text::slice(size_t begin, size_t end) const {
  Text result;
  result.append(*this, begin, end);
  return result;
}

void Text::mark(size_t begin, size_t end, Source source) {
  if (begin == end) return;
  if (!spans_.empty() && spans_.back().end == begin && spans_.back().source == source) {
    spans_.back().end = end;
    return;
  }
  Budget::write(sizeof(Span));
  spans_.push_back({static_cast<uint32_t>(begin), static_cast<uint32_t>(end), source});
}

}  // namespace reprise::jinja
