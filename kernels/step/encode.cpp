#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "kernels/step/attention_work.h"

namespace reprise {
namespace {

constexpr size_t kSectionCount = 17;

class TableWriter {
 public:
  explicit TableWriter(std::span<std::byte> memory) : memory_(memory) {}

  StepTable& header() { return *reinterpret_cast<StepTable*>(memory_.data()); }
  size_t used() const { return used_; }

  template <typename T>
  void write(Section<T>& section, const std::vector<T>& items) {
    std::byte* start = memory_.data() + used_;
    section.offset = static_cast<int32_t>(start - reinterpret_cast<std::byte*>(&section));
    section.count = static_cast<int32_t>(items.size());
    if (!items.empty()) std::memcpy(start, items.data(), items.size() * sizeof(T));
    used_ += round_up(items.size() * sizeof(T), kVectorBytes);
  }

 private:
  std::span<std::byte> memory_;
  size_t used_ = kFirstSectionOffset;
};

bool can_go_row_by_row(const ScanChain& chain, std::span<const ScanChunk> chunks) {
  int32_t new_rows = 0;
  for (const ScanChunk& chunk : chunks) {
    if (chunk.handoff != kNoBlock || chunk.solved_before != chunk.first_new) return false;
    new_rows += chunk.count - chunk.first_new;
  }
  return chain.after_chunk < 0 && new_rows <= kRowChainRows;
}

// Returns whether any chain goes chunk by chunk.
bool write_scan(const StepPlan& plan, TableWriter& writer) {
  std::vector<ScanChunk> chunks;
  chunks.reserve(plan.chunks.size());
  std::vector<int32_t> moved_to(plan.chunks.size());
  const auto take_chains = [&](bool row_by_row) {
    std::vector<ScanChain> taken;
    for (ScanChain chain : plan.chains) {
      const auto own = std::span(plan.chunks).subspan(chain.first_chunk, chain.chunk_count);
      if (can_go_row_by_row(chain, own) != row_by_row) continue;
      const auto first = static_cast<int32_t>(chunks.size());
      for (int32_t i = 0; i < chain.chunk_count; ++i) moved_to[chain.first_chunk + i] = first + i;
      chunks.insert(chunks.end(), own.begin(), own.end());
      chain.first_chunk = first;
      if (chain.after_chunk >= 0) chain.after_chunk = moved_to[chain.after_chunk];
      taken.push_back(chain);
    }
    return taken;
  };
  StepTable& table = writer.header();
  writer.write(table.chains, take_chains(false));
  table.chunked_count = static_cast<int32_t>(chunks.size());
  writer.write(table.row_chains, take_chains(true));
  writer.write(table.chunks, chunks);
  return table.chunked_count > 0;
}

// Returns whether any run is tiled.
bool write_attention(const StepPlan& plan, const StepLimits& limits, TableWriter& writer) {
  const auto [tiles, splits, sharers] = cut_attention(plan, limits);
  StepTable& table = writer.header();
  writer.write(table.runs, plan.runs);
  writer.write(table.pages, plan.pages);
  writer.write(table.splices, plan.splices);
  writer.write(table.tiles, tiles);
  writer.write(table.splits, splits);
  writer.write(table.sharers, sharers);
  return !tiles.empty();
}

void write_streamed(const StepPlan& plan, TableWriter& writer) {
  StepTable& table = writer.header();
  std::vector<StreamedPage> pages = plan.streamed;
  auto end = pages.begin();
  const auto put_next = [&](bool StreamedPage::* flag) {
    end = std::ranges::stable_partition(end, pages.end(), flag).begin();
    return static_cast<int32_t>(end - pages.begin());
  };
  table.written_count = put_next(&StreamedPage::is_written);
  table.whole_count = put_next(&StreamedPage::is_whole);
  table.changed_count = put_next(&StreamedPage::is_newly_placed);
  writer.write(table.streamed, pages);

  table.epoch = plan.epoch;
  std::vector<int32_t> sources;
  if (plan.epoch != 0) {
    std::unordered_map<BlockId, int32_t> indices(pages.size());
    for (int32_t i = 0; i < std::ssize(pages); ++i) indices[pages[i].place] = i;
    for (const BlockId page : plan.pages) {
      const auto found = indices.find(page);
      sources.push_back(found != indices.end() ? found->second : -1);
    }
  }
  writer.write(table.page_sources, sources);
}

}  // namespace

StepLimits limits_for(int32_t rows, int32_t runs, int32_t context, int32_t vocabulary,
                      int32_t query_group, int32_t window) {
  constexpr int32_t kSplits = 2048;
  constexpr int32_t kSlice = 128;
  // One row may be asked for a plan's every label, and for the first token of its every leaf.
  constexpr int32_t kTargetsOfOneRow = 1 << 17;
  runs = std::min(runs, rows);
  const int64_t pages = int64_t{runs} * divide_up(context, kPageRows);
  const int64_t segments = int64_t{runs} * divide_up(context, kSegmentKeys);
  const int64_t seen = int64_t{runs} * std::min(context + kMaxBiases + 1, vocabulary);
  return {
      .rows = rows,
      .runs = runs,
      // A run inherits fewer than two chunks, and may end in a part of one.
      .chunks = rows / kChunkRows + 3 * runs,
      .pages = static_cast<int32_t>(std::min<int64_t>(pages, 1 << 24)),
      .splits = static_cast<int32_t>(std::min<int64_t>(segments, std::max(kSplits, runs))),
      .seen = static_cast<int32_t>(std::min<int64_t>(seen, std::max(vocabulary, 1 << 20))),
      .targets = rows + kTargetsOfOneRow,
      .slice = std::min(rows, kSlice),
      .query_group = query_group,
      .window = window,
      .context = context,
  };
}

size_t table_bytes(const StepLimits& limits) {
  return sizeof(StepTable) + (kSectionCount + 1) * kVectorBytes +
         limits.rows * (sizeof(StepRow) + limits.window * sizeof(RowRef) + sizeof(StepOutput) +
                        sizeof(AttentionTile)) +
         limits.runs * (sizeof(ScanChain) + kRowChainRows * sizeof(AttentionRun) +
                        kPageRows * sizeof(KvSplice)) +
         most_adapter_tiles(limits.rows, limits.runs) * sizeof(AdapterTile) +
         limits.chunks * sizeof(ScanChunk) + limits.pages * sizeof(BlockId) +
         limits.splits * (sizeof(AttentionSplit) + sizeof(AttentionTile) +
                          kSplitQueryRows * sizeof(SharedQuery)) +
         limits.seen * sizeof(SeenToken) + limits.targets * sizeof(TokenId) +
         limits.streamed * sizeof(StreamedPage) +
         (limits.streamed > 0 ? limits.pages * sizeof(int32_t) : 0);
}

EncodedStep encode(const StepPlan& plan, const StepLimits& limits, std::span<std::byte> table) {
  TableWriter writer(table);
  StepTable& header = writer.header();
  writer.write(header.rows, plan.rows);
  writer.write(header.earlier, plan.earlier);
  writer.write(header.adapter_tiles, plan.adapter_tiles);
  const bool chunked = write_scan(plan, writer);
  const bool tiled = write_attention(plan, limits, writer);
  write_streamed(plan, writer);
  writer.write(header.outputs, plan.outputs);
  writer.write(header.seen, plan.seen);
  writer.write(header.targets, plan.targets);
  header.slice_first = 0;
  header.slice_count = std::min(header.outputs.count, limits.slice);
  return {writer.used(), !chunked && !tiled && plan.splices.empty()};
}

}  // namespace reprise
