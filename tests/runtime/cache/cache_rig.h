#pragma once

// A cache over plain memory, with a stand-in for a model. Every block is marked with a hash of the
// salt and of the tokens up to its position, so a block that is stale or another's shows.

#include <ostream>
#include <random>

#include <gtest/gtest.h>

#include "runtime/cache/disk/disk_tier.h"
#include "runtime/cache/prefix_cache.h"
#include "runtime/cache/shared/shared_tier.h"

namespace reprise {

using Tokens = std::vector<TokenId>;

/// `count` tokens that no other seed's start with.
Tokens tokens_of(int32_t seed, int32_t count);
Tokens joined(Tokens first, const Tokens& second);

inline std::mt19937 seeded_random(uint32_t seed) { return std::mt19937(seed); }

Plane paged_plane();
Plane window_plane(int32_t rows);
Plane folded_plane(uint64_t bytes = 1000);

struct NamedLayout {
  std::string name;
  StateLayout layout;

  friend std::ostream& operator<<(std::ostream& out, const NamedLayout& named) {
    return out << named.name;
  }
};

StateLayout attention_layout();
StateLayout hybrid_layout();
/// Each combination of paged, window and folded planes, and windows of several lengths.
std::vector<NamedLayout> all_layouts();
inline std::string layout_name(const testing::TestParamInfo<NamedLayout>& info) {
  return info.param.name;
}

inline constexpr uint64_t kAmple = 4 << 20;

struct RigOptions {
  CacheSettings cache{.device_bytes = kAmple};
  uint64_t heap_bytes = 2 * kAmple;
  /// Without one there is no disk tier. It must outlive the rig.
  disk::BlobStore* store = nullptr;
  disk::TierSettings tier{.always_restores = true};
  /// The same for the shared tier.
  shared::ObjectStore* bucket = nullptr;
  shared::SharedSettings remote{.always_restores = true, .has_threads = false};
};

class CacheRig final : private Copier, private disk::BlockMemory {
 public:
  CacheRig(const StateLayout& layout, const RigOptions& options = {});
  ~CacheRig() override;

  /// Mounts up to `limit` tokens, and expects the right marks and a consistent cache.
  Mount mount(const Tokens& tokens, int32_t limit, std::string_view salt = {});
  /// Mounts all but the last token, as a request does.
  Hit hit(const Tokens& tokens, std::string_view salt = {});
  /// Mounts, computes the rest, and stores the ladder's checkpoints and the end. The end can step
  /// back by `slack` tokens, as a live sequence's can.
  Mount run(const Tokens& tokens, std::string_view salt = {}, int32_t slack = 0);
  /// Whether `prefix` has exactly the blocks that resuming after its tokens takes.
  testing::AssertionResult holds(const Prefix& prefix, const Tokens& tokens,
                                 std::string_view salt = {});

  void check_invariants() const;
  int64_t live_blocks() const;

  /// Lets the copies so far end, as they do beside a step.
  void end_copies();

  /// Whether RAM can take blocks without a wait.
  bool is_pinned = true;
  /// How often later work was made to wait for the copies.
  int32_t joins = 0;
  Heap heap;
  std::optional<disk::DiskTier> tier;
  std::optional<shared::SharedTier> remote;
  PrefixCache cache;

 private:
  /// Element i stands for the salt and tokens 0 to i.
  using Marks = std::vector<uint32_t>;

  struct Copy {
    std::byte* to;
    const std::byte* from;
    size_t bytes;
  };

  static Marks marks_of(const Tokens& tokens, std::string_view salt);
  /// Calls `visit(word, value)` for each word that a block has for position `at`.
  template <typename Visit>
  void for_each_word(const BlockRef& block, BlockKind kind, int32_t at, const Marks& marks,
                     const Visit& visit);
  void write(const BlockRef& block, BlockKind kind, int32_t at, const Marks& marks);
  /// Does what a step does: shares the blocks of `from` that it can, and fills new ones.
  Prefix extend(const Prefix& from, int32_t length, int32_t floor, const Marks& marks);

  void to_ram(BlockId device, BlockId ram, size_t bytes) override;
  void to_device(BlockId ram, BlockId device, size_t bytes) override;
  void join() override;
  std::function<bool()> watch() override;
  bool is_ready() const override { return is_pinned; }
  std::byte* address_of(const Place& place) override;
  std::unique_ptr<disk::Lane> open_lane(size_t staging_bytes) override;
  std::function<void()> fence() override;

  /// Without contents to restore, the marks cannot be checked.
  bool has_contents_;
  std::vector<std::byte> device_;
  std::vector<std::byte> ram_;
  /// Copies run as late as they may, so that a missing `settle` shows.
  std::vector<Copy> copies_;
  size_t ended_copies_ = 0;
};

}  // namespace reprise
