#include "runtime/weights/row_ranges.h"

#include <charconv>

#include "kernels/support/format.h"

namespace reprise {

std::optional<RowRange> RowRange::parse(std::string_view source) {
  const size_t bracket = source.rfind('[');
  const size_t colon = source.find(':', bracket);
  if (colon == std::string_view::npos) return std::nullopt;
  RowRange range{source.substr(0, bracket)};
  std::from_chars(source.data() + bracket + 1, source.data() + colon, range.first);
  std::from_chars(source.data() + colon + 1, source.data() + source.size(), range.end);
  return range.source() == source ? std::optional(range) : std::nullopt;
}

std::string RowRange::source() const { return text("{}[{}:{}]", name, first, end); }

std::optional<StoredTensor> RowRange::cut_from(const StoredTensor& whole) const {
  if (whole.shape.empty() || first < 0 || first >= end || end > whole.shape[0]) return std::nullopt;
  const size_t row_bytes = whole.bytes.size() / whole.shape[0];
  StoredTensor part = whole;
  part.shape[0] = end - first;
  part.bytes = whole.bytes.subspan(first * row_bytes, (end - first) * row_bytes);
  part.recipe.source = source();
  return part;
}

std::optional<StoredTensor> find_source(const StoredTensors& tensors, std::string_view source) {
  const std::optional<RowRange> range = RowRange::parse(source);
  const auto found = tensors.find(range ? range->name : source);
  if (found == tensors.end()) return std::nullopt;
  return range ? range->cut_from(found->second) : found->second;
}

}  // namespace reprise
