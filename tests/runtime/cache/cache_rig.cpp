#include "tests/runtime/cache/cache_rig.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <thread>
#include <utility>

namespace reprise {
namespace {

class HostLane final : public disk::Lane {
 public:
  explicit HostLane(size_t bytes) : staging_(std::make_unique_for_overwrite<std::byte[]>(bytes)) {}

  std::byte* staging() override { return staging_.get(); }
  void copy(void* to, const void* from, size_t bytes) override { std::memcpy(to, from, bytes); }
  void finish() override {}

 private:
  std::unique_ptr<std::byte[]> staging_;
};

uint64_t part_bytes(const Plane& plane, BlockKind kind) {
  if (plane.retention == Retention::kWindow) return kind == BlockKind::kWindowRow ? plane.bytes : 0;
  if (plane.retention == Retention::kPaged) return kind == BlockKind::kPage ? plane.bytes : 0;
  if (kind == BlockKind::kOpenRow) return plane.open_row_bytes;
  return kind == BlockKind::kState ? plane.bytes : 0;
}

}  // namespace

Tokens tokens_of(int32_t seed, int32_t count) {
  Tokens tokens(count);
  std::iota(tokens.begin(), tokens.end(), seed * 100'000);
  return tokens;
}

Tokens joined(Tokens first, const Tokens& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Plane paged_plane() {
  return {
      .name = "kv", .bytes = 2 * kPageRows * sizeof(uint32_t), .strips = {{2, sizeof(uint32_t)}}};
}

Plane window_plane(int32_t rows) {
  return {.name = "window", .retention = Retention::kWindow, .bytes = 8, .window = rows};
}

Plane folded_plane(uint64_t bytes) {
  return {.name = "state", .retention = Retention::kFolded, .bytes = bytes, .open_row_bytes = 8};
}

StateLayout attention_layout() { return StateLayout({paged_plane(), paged_plane()}); }

StateLayout hybrid_layout() {
  return StateLayout({window_plane(3), folded_plane(), paged_plane()});
}

std::vector<NamedLayout> all_layouts() {
  return {{"paged", attention_layout()},
          {"hybrid", hybrid_layout()},
          {"hybrid_and_window_of_9",
           StateLayout({window_plane(3), folded_plane(), paged_plane(), window_plane(9)})},
          {"paged_and_window_of_9", StateLayout({paged_plane(), window_plane(9)})},
          {"paged_and_window_of_70", StateLayout({paged_plane(), window_plane(70)})},
          {"paged_and_folded", StateLayout({paged_plane(), folded_plane()})},
          {"folded_and_window", StateLayout({folded_plane(), window_plane(3)})},
          {"folded", StateLayout({folded_plane()})},
          {"window", StateLayout({window_plane(1)})}};
}

CacheRig::CacheRig(const StateLayout& layout, const RigOptions& options)
    : heap(layout, options.heap_bytes),
      cache(heap, options.cache, static_cast<Copier*>(this)),
      has_contents_(options.store == nullptr || options.store->lanes() > 0),
      device_(options.heap_bytes),
      ram_(options.cache.ram_bytes) {
  disk::BlockMemory* memory = has_contents_ ? this : nullptr;
  if (options.store != nullptr)
    cache.use_cold_store(tier.emplace(*options.store, heap, memory, options.tier));
  if (options.bucket != nullptr)
    cache.use_cold_store(remote.emplace(*options.bucket, heap, memory, options.remote));
}

// NOLINTNEXTLINE(bugprone-exception-escape): a test that throws here should end.
CacheRig::~CacheRig() {
  cache.clear();
  check_invariants();
}

CacheRig::Marks CacheRig::marks_of(const Tokens& tokens, std::string_view salt) {
  Marks marks;
  auto mark = static_cast<uint32_t>(std::hash<std::string_view>()(salt));
  for (const TokenId token : tokens) marks.push_back(mark = (mark ^ token) * 16'777'619 + 1);
  return marks;
}

template <typename Visit>
void CacheRig::for_each_word(const BlockRef& block, BlockKind kind, int32_t at, const Marks& marks,
                             const Visit& visit) {
  const StateLayout& layout = heap.layout();
  std::byte* const start = address_of({block});
  // A page has one word of each strip for a position, and any other block is all one position's.
  const uint64_t first = kind == BlockKind::kPage ? at % kPageRows * sizeof(uint32_t) : 0;
  const uint64_t stride = (kind == BlockKind::kPage ? kPageRows : 1) * sizeof(uint32_t);
  const uint32_t mark = marks[at] + static_cast<uint32_t>(kind);
  for (size_t plane = 0; plane < layout.planes().size(); ++plane) {
    const uint64_t bytes = part_bytes(layout.planes()[plane], kind);
    const uint64_t offset = bytes > 0 ? layout.plane_offset(kind, plane) : 0;
    for (uint64_t word = offset + first; word < offset + bytes; word += stride)
      visit(start + word, static_cast<uint32_t>(mark + word * kBlockKinds));
  }
}

void CacheRig::write(const BlockRef& block, BlockKind kind, int32_t at, const Marks& marks) {
  for_each_word(block, kind, at, marks,
                [](std::byte* word, uint32_t value) { std::memcpy(word, &value, sizeof(value)); });
}

testing::AssertionResult CacheRig::holds(const Prefix& prefix, const Tokens& tokens,
                                         std::string_view salt) {
  const StateLayout& layout = heap.layout();
  const Marks marks = marks_of(tokens, salt);
  const auto is_marked = [&](const BlockRef& block, BlockKind kind, int32_t at) {
    bool is_right = block != nullptr;
    if (is_right && has_contents_)
      for_each_word(block, kind, at, marks, [&](const std::byte* word, uint32_t value) {
        is_right &= std::memcmp(word, &value, sizeof(value)) == 0;
      });
    return is_right;
  };
  const int32_t paged = layout.has(BlockKind::kPage) ? prefix.length : 0;
  if (std::ssize(prefix.pages) != divide_up(paged, kPageRows))
    return testing::AssertionFailure() << prefix.pages.size() << " pages for " << prefix.length;
  for (int32_t at = 0; at < paged; ++at) {
    if (!is_marked(prefix.pages[at / kPageRows], BlockKind::kPage, at))
      return testing::AssertionFailure() << "the page's row at " << at << " is wrong";
  }
  for (const auto& [rows, kind] : {std::pair(&prefix.open_rows, BlockKind::kOpenRow),
                                   {&prefix.window_rows, BlockKind::kWindowRow}}) {
    const int32_t first = layout.has(kind) ? layout.first_row(kind, prefix.floor) : prefix.length;
    if (std::ssize(rows->blocks) != prefix.length - first)
      return testing::AssertionFailure() << rows->blocks.size() << " rows from " << first;
    for (int32_t at = first; at < prefix.length; ++at) {
      if (!is_marked(rows->at(at), kind, at))
        return testing::AssertionFailure() << "the row at " << at << " is wrong";
    }
  }
  const int32_t folded = layout.has(BlockKind::kState) ? prefix.state_position() : 0;
  if (folded > 0 ? !is_marked(prefix.state, BlockKind::kState, folded - 1)
                 : prefix.state != nullptr)
    return testing::AssertionFailure() << "the state at " << folded << " is wrong";
  return testing::AssertionSuccess();
}

Prefix CacheRig::extend(const Prefix& from, int32_t length, int32_t floor, const Marks& marks) {
  const StateLayout& layout = heap.layout();
  Prefix prefix{.length = length, .floor = floor, .pages = from.pages};
  for (int32_t at = from.length; layout.has(BlockKind::kPage) && at < length; ++at) {
    if (at % kPageRows == 0) {
      prefix.pages.push_back(heap.allocate(BlockKind::kPage));
    } else if (prefix.pages.back()->filled != at % kPageRows) {
      const BlockRef shared = std::exchange(prefix.pages.back(), heap.allocate(BlockKind::kPage));
      std::memcpy(address_of({prefix.pages.back()}), address_of({shared}),
                  layout.block_bytes(BlockKind::kPage));
    }
    write(prefix.pages.back(), BlockKind::kPage, at, marks);
    prefix.pages.back()->filled = at % kPageRows + 1;
  }
  const auto inherit_or_fill = [&](BlockRef block, BlockKind kind, int32_t at) {
    if (!block) write(block = heap.allocate(kind), kind, at, marks);
    return block;
  };
  const auto rows_from = [&](const RowBlocks& inherited, BlockKind kind) {
    RowBlocks rows{layout.first_row(kind, floor)};
    for (int32_t at = rows.first; layout.has(kind) && at < length; ++at)
      rows.blocks.push_back(inherit_or_fill(inherited.at(at), kind, at));
    return rows;
  };
  prefix.open_rows = rows_from(from.open_rows, BlockKind::kOpenRow);
  prefix.window_rows = rows_from(from.window_rows, BlockKind::kWindowRow);
  if (const int32_t end = prefix.state_position(); layout.has(BlockKind::kState) && end > 0)
    prefix.state = inherit_or_fill(end == from.state_position() ? from.state : nullptr,
                                   BlockKind::kState, end - 1);
  return prefix;
}

Mount CacheRig::mount(const Tokens& tokens, int32_t limit, std::string_view salt) {
  const Lookup lookup{.salt = salt, .tokens = tokens, .limit = limit};
  while (remote && !cache.prefetch(lookup)) std::this_thread::yield();
  Mount found = cache.mount(lookup);
  if (!cache.has_arrived(found.arrival)) cache.settle();
  EXPECT_EQ(found.prefix.length, found.hit.position);
  EXPECT_LE(found.hit.position, limit);
  EXPECT_TRUE(holds(found.prefix, tokens, salt));
  check_invariants();
  return found;
}

Hit CacheRig::hit(const Tokens& tokens, std::string_view salt) {
  return mount(tokens, static_cast<int32_t>(tokens.size()) - 1, salt).hit;
}

Mount CacheRig::run(const Tokens& tokens, std::string_view salt, int32_t slack) {
  const auto length = static_cast<int32_t>(tokens.size());
  const Marks marks = marks_of(tokens, salt);
  Mount live = mount(tokens, length - 1, salt);
  const std::vector<Mark> given = {{live.hit.matched, Reason::kFork}, {length, Reason::kEnd}};
  for (const Mark mark : cache.ladder().marks(live.prefix.length, length, length, given)) {
    const int32_t floor =
        std::max(mark.position - (mark.position == length ? slack : 0), live.prefix.floor);
    while (live.prefix.length < mark.position) {
      try {
        live.prefix = extend(live.prefix, mark.position, floor, marks);
      } catch (const OutOfMemory&) {
        if (!cache.give_way()) throw;
      }
    }
    const Kept kept{mark.reason, live.prefix};
    cache.store({.salt = salt, .tokens = tokens, .kept = {&kept, 1}, .turn_start = length - 1});
    cache.save(/*is_idle=*/false);
  }
  check_invariants();
  return live;
}

void CacheRig::check_invariants() const {
  cache.check_invariants();
  if (tier) tier->check_invariants();
}

int64_t CacheRig::live_blocks() const {
  int64_t count = 0;
  for (size_t kind = 0; kind < kBlockKinds; ++kind)
    count += heap.live_blocks(static_cast<BlockKind>(kind));
  return count;
}

void CacheRig::to_ram(BlockId device, BlockId ram, size_t bytes) {
  copies_.push_back({&ram_.at(ram * kBlockUnit), &device_.at(device * kBlockUnit), bytes});
}

void CacheRig::to_device(BlockId ram, BlockId device, size_t bytes) {
  copies_.push_back({&device_.at(device * kBlockUnit), &ram_.at(ram * kBlockUnit), bytes});
}

void CacheRig::join() {
  ++joins;
  end_copies();
}

std::function<bool()> CacheRig::watch() {
  return [this, count = ended_copies_ + copies_.size()] { return ended_copies_ >= count; };
}

void CacheRig::end_copies() {
  ended_copies_ += copies_.size();
  for (const Copy& copy : copies_) std::memcpy(copy.to, copy.from, copy.bytes);
  copies_.clear();
}

std::byte* CacheRig::address_of(const Place& place) {
  return &(place.is_in_ram ? ram_ : device_).at(place.block->id * kBlockUnit);
}

std::unique_ptr<disk::Lane> CacheRig::open_lane(size_t staging_bytes) {
  return std::make_unique<HostLane>(staging_bytes);
}

// Blocks are filled at once here, so only copies are left to wait for.
std::function<void()> CacheRig::fence() {
  end_copies();
  return [] {};
}

}  // namespace reprise
