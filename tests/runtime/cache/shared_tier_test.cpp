// The shared tier over a store in memory, and the events that routers get.

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "runtime/support/log.h"
#include "tests/runtime/cache/cache_rig.h"
#include "tests/runtime/cache/memory_store.h"

namespace reprise {
namespace {

using shared::Clock;

/// Of `fault_percent` of its calls, it refuses some and answers the others wrongly.
class MemoryBucket final : public shared::ObjectStore {
 public:
  using Bytes = std::vector<std::byte>;

  std::string location() const override { return "the bucket"; }

  bool has(const std::string& name, Clock::time_point) override {
    const std::scoped_lock lock(mutex_);
    return objects.contains(name) != goes_wrong();
  }

  std::optional<size_t> get(const std::string& name, std::span<std::byte> into,
                            Clock::time_point) override {
    const std::scoped_lock lock(mutex_);
    ++gets;
    const bool is_wrong = goes_wrong();
    if (!objects.contains(name)) return std::nullopt;
    const Bytes bytes = is_wrong ? spoiled(objects[name]) : objects[name];
    std::copy_n(bytes.begin(), std::min(bytes.size(), into.size()), into.begin());
    return std::min(bytes.size(), into.size() + 1);
  }

  void put(const std::string& name, std::span<const std::byte> given, Clock::time_point) override {
    const std::scoped_lock lock(mutex_);
    if (is_full) throw Unavailable("it is full");
    ++puts;
    const Bytes bytes(given.begin(), given.end());
    objects[name] = goes_wrong() ? spoiled(bytes) : bytes;
  }

  std::map<std::string, Bytes> objects;
  uint32_t fault_percent = 0;
  bool is_full = false;
  int32_t calls = 0;
  int32_t gets = 0;
  int32_t puts = 0;
  int32_t faults = 0;

 private:
  bool goes_wrong() {
    ++calls;
    if (random_() % 100 >= fault_percent) return false;
    ++faults;
    if (fault_percent == 100 || random_() % 3 == 0) throw Unavailable("it is busy");
    return true;
  }

  /// Another object, or this one cut short, lengthened or with a bit flipped.
  Bytes spoiled(Bytes bytes) {
    const uint32_t way = random_() % 4;
    if (way == 0 && !objects.empty())
      return std::next(objects.begin(), random_() % objects.size())->second;
    if (way == 1) bytes.resize(random_() % (bytes.size() + 1));
    if (way == 2) bytes.emplace_back();
    if (way == 3 && !bytes.empty())
      bytes[random_() % bytes.size()] ^= std::byte{1} << random_() % 8;
    return bytes;
  }

  std::mutex mutex_;
  std::mt19937 random_ = seeded_random(1);
};

class Shared : public testing::Test {
 protected:
  Shared() {
    set_log_sink([this](LogLevel level, std::string_view line) {
      const std::scoped_lock lock(log_mutex_);
      if (level == LogLevel::kWarning) warnings.emplace_back(line);
    });
  }
  ~Shared() override { set_log_sink(log_to_stderr); }

  /// Each call is another replica, with nothing in memory.
  CacheRig replica() { return {layout, options}; }

  MemoryBucket bucket;
  StateLayout layout = hybrid_layout();
  RigOptions options{.bucket = &bucket};
  std::vector<std::string> warnings;

 private:
  std::mutex log_mutex_;
};

class SharedLayouts : public Shared, public testing::WithParamInterface<NamedLayout> {
 protected:
  SharedLayouts() { layout = GetParam().layout; }
};

TEST_P(SharedLayouts, AnotherReplicaResumesAtTheLastWholePage) {
  options.remote.has_threads = true;
  for (const int32_t length : {63, 64, 65, 128, 700}) {
    replica().run(tokens_of(length, length));
    const Hit hit = replica().hit(tokens_of(length, length + 1));
    EXPECT_EQ(hit.position, length / kPageRows * kPageRows);
    EXPECT_EQ(hit.tier, length < kPageRows ? Tier::kNone : Tier::kRemote);
  }
  EXPECT_TRUE(warnings.empty());
}

// The rig checks every block that it mounts.
TEST_P(SharedLayouts, AThousandFaultsGiveNoWrongBlock) {
  bucket.fault_percent = 8;
  options.remote.timeout = std::chrono::milliseconds(2);
  std::mt19937 random = seeded_random(2);
  int32_t hits = 0;
  for (int32_t turn = 0; bucket.faults < 1000; ++turn) {
    const Tokens tokens = joined(tokens_of(0, 130), tokens_of(1 + turn / 8, random() % 400));
    hits += replica().run(tokens).hit.tier == Tier::kRemote ? 1 : 0;
  }
  EXPECT_GT(hits, 100);
}

INSTANTIATE_TEST_SUITE_P(, SharedLayouts, testing::ValuesIn(all_layouts()), layout_name);

TEST(Search, FindsTheDeepestCheckpointInAFewRoundTrips) {
  std::mt19937 random = seeded_random(1);
  for (int32_t trial = 0; trial < 2000; ++trial) {
    const auto last = static_cast<int32_t>(random() % 4097);
    const auto stored = static_cast<int32_t>(random() % (last + 1));
    const int32_t checkpoint = std::max(stored - static_cast<int32_t>(random() % 64), 0);
    const auto held = static_cast<int32_t>(trial % 2 * random() % (last + 1));
    int32_t trips = 0;
    const auto probe = [&](shared::ObjectKind kind, std::span<const int32_t> pages) {
      ++trips;
      std::vector<char> answers;
      for (const int32_t page : pages)
        answers.push_back(
            (kind == shared::ObjectKind::kPage ? page <= stored : page == checkpoint) ? 1 : 0);
      return answers;
    };
    const shared::Found found = shared::search(held, last, /*needs_checkpoints=*/true, probe);
    ASSERT_EQ(found.pages, stored > held ? stored : 0);
    ASSERT_EQ(found.resumable, checkpoint > held ? checkpoint : 0);
    ASSERT_LE(trips, stored > held ? 6 : 1);
  }
}

TEST_F(Shared, AStateOfSeveralPiecesIsSeveralObjects) {
  layout = StateLayout({paged_plane(), folded_plane(2 * disk::kPieceBytes + 1000)});
  options.cache.device_bytes = options.heap_bytes = 48 << 20;
  options.remote.has_threads = true;
  replica().run(tokens_of(1, 70));
  EXPECT_EQ(replica().hit(tokens_of(1, 71)).position, 64);
  EXPECT_EQ(bucket.gets, 1 + 3);
}

TEST_F(Shared, OnlyWhatIsNewIsWrittenAndOnlyWhatIsMissingRead) {
  CacheRig first = replica();
  first.run(tokens_of(1, 640));
  bucket.puts = 0;
  replica().run(tokens_of(1, 768));
  // Its identity, two pages and a checkpoint.
  EXPECT_EQ(bucket.puts, 4);
  bucket.gets = 0;
  EXPECT_EQ(first.hit(tokens_of(1, 769)).position, 768);
  EXPECT_EQ(bucket.gets, 3);
}

TEST_F(Shared, AnotherIdentityOrSaltMountsNothing) {
  replica().run(tokens_of(1, 200));
  EXPECT_EQ(replica().hit(tokens_of(1, 201), "salt").position, 0);
  options.remote.identity = {{"arithmetic", "other"}};
  EXPECT_EQ(replica().hit(tokens_of(1, 201)).position, 0);
  EXPECT_EQ(bucket.gets, 0);
}

TEST_F(Shared, WhatIsDamagedOrHasExpiredIsWrittenAgain) {
  replica().run(tokens_of(1, 200));
  const auto sound = bucket.objects;
  for (const auto& [name, bytes] : sound) {
    bucket.objects.erase(name);
    replica().run(tokens_of(1, 200));
    if (name.ends_with("identity")) bucket.objects[name] = bytes;
    EXPECT_EQ(bucket.objects.at(name), bytes);
    if (bytes.empty()) continue;
    bucket.objects[name].back() ^= std::byte{1};
    EXPECT_EQ(replica().run(tokens_of(1, 200)).hit.position, 0);
    EXPECT_EQ(bucket.objects.at(name), bytes);
  }
}

TEST_F(Shared, ADeadStoreIsLeftAloneAndAFullOneIsStillRead) {
  replica().run(tokens_of(1, 200));
  options.remote.timeout = std::chrono::seconds(4);
  bucket.is_full = true;
  CacheRig rig = replica();
  rig.run(tokens_of(2, 200));
  EXPECT_EQ(rig.hit(tokens_of(1, 201)).position, 192);
  bucket.fault_percent = 100;
  bucket.calls = 0;
  for (int32_t seed = 3; seed < 8; ++seed) rig.run(tokens_of(seed, 200));
  EXPECT_EQ(bucket.calls, 3);
  EXPECT_EQ(warnings.size(), 2U);
}

TEST_F(Shared, ItIsNotAskedWhereReadingIsQuickerUnlessARequestInsists) {
  replica().run(tokens_of(1, 200));
  options.remote = {.has_threads = false,
                    .beats_reading = [](uint64_t, int32_t count) { return count > 500; }};
  bucket.calls = 0;
  EXPECT_EQ(replica().hit(tokens_of(1, 201)).position, 0);
  EXPECT_EQ(bucket.calls, 0);
  const Hit declined = replica().hit(joined(tokens_of(1, 200), tokens_of(2, 500)));
  EXPECT_EQ(std::tie(declined.matched, declined.position, declined.gap),
            std::tuple(192, 0, Gap::kSlowDisk));

  CacheRig rig = replica();
  const Tokens tokens = tokens_of(1, 201);
  const Lookup lookup{.tokens = tokens, .limit = 200, .insists = true};
  ASSERT_TRUE(rig.cache.prefetch(lookup));
  EXPECT_EQ(rig.cache.mount(lookup).hit.position, 192);
}

TEST_F(Shared, TheDeeperOfTheDiskAndTheSharedTierServes) {
  MemoryStore folder;
  options.store = &folder;
  replica().run(tokens_of(1, 200));
  const Hit own = replica().hit(tokens_of(1, 400));
  EXPECT_EQ(std::tie(own.position, own.tier), std::tuple(200, Tier::kDisk));
  CacheRig(layout, {.bucket = &bucket}).run(tokens_of(1, 330));
  const Hit others = replica().hit(tokens_of(1, 400));
  EXPECT_EQ(std::tie(others.position, others.tier), std::tuple(320, Tier::kRemote));
}

TEST(PageEvents, MirrorThePagesInMemory) {
  std::set<uint64_t> pages;
  CacheRig rig(hybrid_layout(), {.cache = {.device_bytes = 40'000, .ram_bytes = 40'000}});
  rig.cache.watch_pages([&](const PageEvent& event) {
    EXPECT_TRUE(event.tokens.empty() ? pages.erase(event.hash) == 1
                                     : pages.insert(event.hash).second);
    EXPECT_TRUE(!event.parent || pages.contains(*event.parent));
  });
  std::mt19937 random = seeded_random(1);
  for (int32_t turn = 0; turn < 300; ++turn) {
    const Tokens tokens = joined(tokens_of(random() % 4, random() % 300),
                                 tokens_of(9 + random() % 9, 1 + random() % 300));
    int32_t announced = 0;
    for (uint64_t hash = root_hash(""); announced + kPageRows <= std::ssize(tokens);
         announced += kPageRows) {
      hash = page_hash(hash, std::span(tokens).subspan(announced, kPageRows));
      if (!pages.contains(hash)) break;
    }
    ASSERT_EQ(announced, rig.run(tokens).hit.matched / kPageRows * kPageRows);
  }
  EXPECT_GT(rig.cache.evictions(), 100);
  rig.cache.clear();
  EXPECT_TRUE(pages.empty());
}

}  // namespace
}  // namespace reprise
