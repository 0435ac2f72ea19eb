#include "runtime/executor/page_window.h"

#include <algorithm>

namespace reprise {
namespace {

/// For each sequence: four times what a row of the published models picks.
constexpr int64_t kCachedPages = 128;
constexpr int32_t kMostCachedSequences = 4;

uint64_t pooled_part_bytes(const Plane& plane) {
  return plane.is_pooled() ? round_up<uint64_t>(plane.bytes, kBlockUnit) : 0;
}

}  // namespace

PageWindow::PageWindow(const StateLayout& layout, int32_t place_count, int64_t streamed_pages,
                       int32_t sequences)
    : stride(layout.widest_part(BlockKind::kPage) / kBlockUnit), places(place_count) {
  if (places == 0) return;
  for (const Plane& plane : layout.planes()) {
    pooled_bytes += pooled_part_bytes(plane);
    if (plane.is_pooled()) line_positions = plane.entries.positions;
  }
  const int64_t layers = std::ranges::count(layout.planes(), Retention::kPaged, &Plane::retention);
  pooled_offset = (places + layers) * stride * kBlockUnit;
  bytes = caches_offset = pooled_offset + places * pooled_bytes;
  if (!has_line_caches()) return;
  const int64_t pages =
      std::min(streamed_pages, kCachedPages) * std::min(sequences, kMostCachedSequences);
  cached_positions =
      round_up(static_cast<int32_t>(pages) * kPageRows, line_positions * LineCache::kWays);
  for (const Plane& plane : layout.planes()) bytes += cache_bytes(plane);
}

uint64_t PageWindow::cache_bytes(const Plane& plane) const {
  if (plane.retention != Retention::kPaged || plane.is_pooled()) return 0;
  const uint64_t line = round_up<uint64_t>(plane.bytes / kPageRows * line_positions, kVectorBytes);
  return round_up<uint64_t>(cached_positions / line_positions * (sizeof(uint64_t) + line),
                            kBlockUnit);
}

PlanePages PageWindow::pages(const StateLayout& layout, size_t plane, std::byte* heap) const {
  const Blocks blocks{heap + layout.plane_offset(BlockKind::kPage, plane)};
  if (places == 0 || !layout.planes()[plane].is_pooled()) return {blocks};
  std::byte* parts = heap + first * kBlockUnit + pooled_offset;
  for (const Plane& earlier : layout.planes().first(plane)) parts += pooled_part_bytes(earlier);
  return {blocks, first, stride, parts, pooled_bytes};
}

LineCache PageWindow::line_cache(const StateLayout& layout, size_t plane, std::byte* heap) const {
  std::byte* start = heap + line_caches().first;
  for (const Plane& earlier : layout.planes().first(plane)) start += cache_bytes(earlier);
  const int32_t lines = cached_positions / line_positions;
  return {lines / LineCache::kWays, reinterpret_cast<uint64_t*>(start),
          start + lines * sizeof(uint64_t)};
}

}  // namespace reprise
