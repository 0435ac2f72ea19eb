#include "runtime/executor/recurrent_packer.h"

#include <algorithm>

namespace reprise {
namespace {

RowRef row_at(const PlacedRun& placed, int32_t position, const RowBlocks& stored) {
  const int32_t row = placed.step_row(position);
  return row >= 0 ? RowRef::in_step(row) : RowRef::stored(id_of(stored.at(position)));
}

template <typename BlockAt>
RowBlocks collect(int32_t first, int32_t end, const BlockAt& block_at) {
  RowBlocks rows{first, {}};
  rows.blocks.reserve(end - first);
  for (int32_t position = first; position < end; ++position) {
    rows.blocks.push_back(block_at(position));
  }
  return rows;
}

}  // namespace

void RecurrentPacker::add(const PlacedRun& placed) {
  link_history(placed);
  add_chain(placed);
}

void RecurrentPacker::link_history(const PlacedRun& placed) {
  constexpr int32_t kEarlier = kConvTaps - 1;
  const std::span rows = std::span(plan_.rows).subspan(placed.first_row, placed.end - placed.start);
  for (int32_t i = 0; i < std::ssize(rows); ++i) {
    for (int32_t tap = 0; tap < kEarlier; ++tap) {
      const int32_t from = i - kEarlier + tap;
      rows[i].history[tap] = from >= 0
                                 ? RowRef::in_step(placed.first_row + from)
                                 : row_at(placed, placed.start + from, placed.root->conv_rows);
    }
  }
}

void RecurrentPacker::add_chain(const PlacedRun& placed) {
  const Prefix& root = *placed.root;
  ScanChain chain{.position = root.state_position(),
                  .first_chunk = static_cast<int32_t>(plan_.chunks.size())};
  if (placed.parent != nullptr) {
    chain.position = placed.start / kChunkRows * kChunkRows;
    chain.after_chunk = chunk_ending_at(*placed.parent, chain.position);
  }
  if (chain.after_chunk >= 0) {
    block_in(plan_.chunks[chain.after_chunk].handoff, BlockKind::kHandoff);
  } else {
    chain.state = id_of(root.state);
  }
  for (int32_t base = chain.position; base < placed.end; base += kChunkRows) {
    ScanChunk& chunk = plan_.chunks.emplace_back();
    chunk.count = std::min(kChunkRows, placed.end - base);
    chunk.first_new = std::clamp(placed.start - base, 0, chunk.count);
    const int32_t row_of_base = placed.first_row + base - placed.start;
    for (int32_t i = chunk.first_new; i < chunk.count; ++i)
      chunk.rows[i] = RowRef::in_step(row_of_base + i);
    for (int32_t i = 0; i < chunk.first_new; ++i) {
      chunk.rows[i] = row_at(placed, base + i, root.scan_rows);
      chunk.solved[i] = id_of(root.solved_rows.at(base + i));
      chunk.solved_before += chunk.solved[i] != kNoBlock;
    }
    ++chain.chunk_count;
  }
  plan_.chains.push_back(chain);
}

int32_t RecurrentPacker::chunk_ending_at(const PlacedRun& placed, int32_t position) const {
  for (const PlacedRun* run = &placed; run != nullptr; run = run->parent) {
    const ScanChain& chain = plan_.chains[run->index];
    if (position > chain.position) {
      return chain.first_chunk + (position - chain.position) / kChunkRows - 1;
    }
  }
  return -1;
}

void RecurrentPacker::keep(const PlacedRun& placed, Prefix& prefix, bool is_slot) {
  const Prefix& root = *placed.root;
  const auto keep_inputs = [&](int32_t first, const RowBlocks& stored, BlockId StepRow::* entry,
                               BlockKind kind) {
    return collect(first, prefix.length, [&](int32_t position) {
      const int32_t row = placed.step_row(position);
      return row < 0 ? stored.at(position) : block_in(plan_.rows[row].*entry, kind);
    });
  };
  const int32_t base = prefix.state_position();
  prefix.state = keep_state(placed, base, is_slot);
  prefix.scan_rows = keep_inputs(base, root.scan_rows, &StepRow::scan_store, BlockKind::kScanRow);
  prefix.conv_rows = keep_inputs(std::max(prefix.floor - (kConvTaps - 1), 0), root.conv_rows,
                                 &StepRow::conv_store, BlockKind::kConvRow);
  if (!is_slot) return;
  const ScanChain& chain = plan_.chains[placed.index];
  prefix.solved_rows = collect(base, prefix.length, [&](int32_t position) {
    if (const BlockRef& stored = root.solved_rows.at(position)) return stored;
    ScanChunk& chunk = plan_.chunks[chain.first_chunk + (position - chain.position) / kChunkRows];
    return block_in(chunk.solved[position % kChunkRows], BlockKind::kSolvedRow);
  });
}

BlockRef RecurrentPacker::keep_state(const PlacedRun& placed, int32_t position, bool is_slot) {
  const BlockRef& inherited = placed.root->state;
  const int32_t chunk = chunk_ending_at(placed, position);
  if (chunk < 0) return inherited;
  BlockId& entry = plan_.chunks[chunk].state_store;
  if (entry == kNoBlock && is_slot && placed.consumes_parent && inherited.use_count() == 1) {
    entry = inherited->id;
    return inherited;
  }
  return block_in(entry, BlockKind::kState);
}

const BlockRef& RecurrentPacker::block_in(BlockId& entry, BlockKind kind) {
  if (entry == kNoBlock) {
    BlockRef block = heap_.allocate(kind);
    entry = block->id;
    return written_.emplace(entry, std::move(block)).first->second;
  }
  return written_.at(entry);
}

}  // namespace reprise
