#include "runtime/executor/packer.h"

#include <algorithm>
#include <unordered_map>

#include "kernels/support/format.h"
#include "runtime/executor/fold_packer.h"
#include "runtime/executor/forest.h"
#include "runtime/executor/page_packer.h"

namespace reprise {
namespace {

int64_t checked_rows(std::span<const Run> runs, const StepLimits& limits) {
  if (std::ssize(runs) > limits.runs) {
    fail("the step has {} runs; the limit is {}", grouped(std::ssize(runs)), grouped(limits.runs));
  }
  int64_t rows = 0;
  for (const Run& run : runs) rows += std::ssize(run.tokens);
  if (rows > limits.rows) {
    fail("the step has {} rows; ‹step_rows› is {}", grouped(rows), grouped(limits.rows));
  }
  return rows;
}

// In an image that starts at rotary position p, the token in row r and column c has (p, p + r,
// p + c). Text goes on from p plus the longer side, which is before its index.
void place_among_images(std::span<const PlacedImage> images, std::span<StepRow> rows) {
  int32_t lag = 0;
  auto next = images.begin();
  for (StepRow& row : rows) {
    for (; next != images.end() && next->end() <= row.position; ++next)
      lag += next->image->tokens() - std::max(next->image->rows, next->image->columns);
    row.token = without_image_key(images, row.position, row.token);
    row.shift = {-lag, -lag, -lag};
    if (next == images.end() || row.position < next->start) continue;
    const int32_t index = row.position - next->start;
    const int32_t columns = next->image->columns;
    const int32_t corner = -lag - index;
    row.shift = {corner, corner + index / columns, corner + index % columns};
  }
}

void tile_by_adapter(std::span<const Run> runs, std::vector<AdapterTile>& tiles) {
  std::unordered_map<const Adapter*, size_t> latest;
  int32_t end = 0;
  for (const Run& run : runs) {
    int32_t row = std::exchange(end, end + std::ssize(run.tokens));
    if (!run.adapter) continue;
    size_t& index = latest.try_emplace(run.adapter.get(), tiles.size()).first->second;
    for (; row < end; ++row) {
      if (index < tiles.size() && tiles[index].count == kAdapterTileRows) index = tiles.size();
      if (index == tiles.size()) tiles.push_back({run.adapter->data});
      AdapterTile& tile = tiles[index];
      tile.rows[tile.count++] = row;
    }
  }
}

void add_rows(const PlacedRun& placed, StepPlan& plan) {
  int32_t position = placed.start;
  for (const TokenId token : placed.run->tokens) {
    plan.rows.push_back({.token = token, .position = position++});
  }
  const std::span<const PlacedImage> images = placed.run->images;
  if (!images.empty()) place_among_images(images, std::span(plan.rows).subspan(placed.first_row));
  plan.rows[placed.first_row].drawn_by = placed.run->drawn_by;
  for (const Read& read : placed.run->reads) {
    const int32_t drafts = std::max(read.position + placed.run->drafts + 1 - placed.end, 0);
    plan.outputs.push_back({.sampling = read.sampling,
                            .row = placed.step_row(read.position),
                            .top_logprobs = read.top_logprobs,
                            .first_seen = static_cast<int32_t>(plan.seen.size()),
                            .seen_count = static_cast<int32_t>(read.seen.size()),
                            .first_target = static_cast<int32_t>(plan.targets.size()),
                            .target_count = static_cast<int32_t>(read.targets.size()),
                            .drafts = drafts,
                            .is_masked = read.is_masked});
    plan.seen.insert(plan.seen.end(), read.seen.begin(), read.seen.end());
    if (read.sampling.has_penalty())
      plan.seen.resize(plan.seen.size() + (placed.run->drawn_by >= 0 ? 1 : drafts));
    for (const TokenId target : read.targets)
      plan.targets.push_back(without_image_key(images, read.position + 1, target));
  }
}

void link_window(const PlacedRun& placed, int32_t window, StepPlan& plan) {
  plan.earlier.resize(plan.rows.size() * window);
  RowRef* entry = &plan.earlier[static_cast<size_t>(placed.first_row) * window];
  for (int32_t row = 0; row < placed.end - placed.start; ++row) {
    for (int32_t from = row - window; from < row; ++from) {
      *entry++ = from >= 0 ? RowRef::in_step(placed.first_row + from)
                           : row_at(placed, placed.start + from, placed.root->window_rows);
    }
  }
}

// A few rows are quickest in splits, which spread the keys over the chip.
void cut_for_splits(std::vector<AttentionRun>& runs, const StepLimits& limits) {
  const int32_t most = kSplitQueryRows / limits.query_group;
  while (most > 0 && runs.back().queries > most && runs.back().queries <= kRowChainRows) {
    const AttentionRun whole = runs.back();
    const int32_t rest = whole.queries - most;
    runs.back() = {whole.first_row, most, whole.keys - rest, whole.first_page};
    runs.push_back({whole.first_row + most, rest, whole.keys, whole.first_page});
  }
}

int32_t slot_floor(const PlacedRun& placed) {
  const int32_t inherited = placed.parent != nullptr ? placed.start : placed.root->floor;
  return std::max(inherited, placed.end - placed.run->provisional - 1);
}

}  // namespace

StepLimits limits_for(const Geometry& geometry, int32_t rows, int32_t runs, int32_t context) {
  return limits_for(rows, runs, context, geometry.vocabulary, geometry.query_group,
                    geometry.state.window());
}

void PackedStep::commit() {
  for (auto& [place, prefix] : kept) *place = std::move(prefix);
  kept.clear();
}

PackedStep pack(std::span<const Run> runs, Heap& heap, const Geometry& geometry,
                const StepLimits& limits, int32_t context) {
  PackedStep step;
  step.plan.rows.reserve(checked_rows(runs, limits));
  PagePacker pages(heap, step.plan);
  StepBlocks blocks(heap, step.plan);
  FoldPacker folds(blocks, step.plan);
  const bool has_pages = geometry.state.has(BlockKind::kPage);
  const bool has_folds = geometry.state.has(BlockKind::kState);
  const bool has_windows = geometry.state.has(BlockKind::kWindowRow);
  for (const PlacedRun& placed : place(runs, context)) {
    add_rows(placed, step.plan);
    if (has_pages) pages.add(placed);
    if (has_pages && placed.run->drafts > 0) cut_for_splits(step.plan.runs, limits);
    if (has_windows) link_window(placed, limits.window, step.plan);
    if (has_folds) folds.add(placed);
    const auto keep = [&](Prefix* into, Prefix prefix, bool is_slot) {
      if (has_pages) pages.keep(placed, prefix);
      if (has_folds) folds.keep(placed, prefix, is_slot);
      if (has_windows)
        prefix.window_rows = blocks.rows_for(placed, prefix, placed.root->window_rows,
                                             &StepRow::window_store, BlockKind::kWindowRow);
      step.kept.emplace_back(into, std::move(prefix));
    };
    for (const CheckpointRequest& checkpoint : placed.run->checkpoints) {
      keep(checkpoint.into, {.length = checkpoint.length, .floor = checkpoint.length}, false);
    }
    if (placed.run->slot != nullptr) {
      keep(placed.run->slot, {.length = placed.end, .floor = slot_floor(placed)}, true);
    }
  }
  tile_by_adapter(runs, step.plan.adapter_tiles);
  validate(step.plan, limits, geometry.vocabulary);
  return step;
}

}  // namespace reprise
