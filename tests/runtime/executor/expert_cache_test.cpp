// Experts in host memory give the bits of experts on the device.

#include <ranges>

#include "runtime/executor/step_memory.h"
#include "tests/runtime/scheduler/against_plain.h"
#include "tests/support/refusal.h"

namespace reprise::against_plain {
namespace {

/// Three layers and the drafter's.
constexpr int32_t kAllExperts = 4 * 8;

class CachedExperts : public AgainstPlain {
 protected:
  Program compile_model(KvFormat kv, bool drafter) const override {
    return compile_small_sparse_model(kv, drafter);
  }
};
REPRISE_ON_EVERY_BACK_END(CachedExperts);

TEST_P(CachedExperts, ChangeNoBitHoweverFewTheDeviceHolds) {
  int64_t fewer_hits = -1;
  for (const int32_t count : {0, 1, 14, kAllExperts}) {
    SCOPED_TRACE(count);
    start({.runs = 3, .context = 400, .sequences = 3, .spec = 4, .expert_cache = count});
    walk(2, 12);
    const ExpertCounts counts = drafting_->executor.expert_counts();
    EXPECT_GT(counts.hits, std::exchange(fewer_hits, counts.hits));
    EXPECT_EQ(counts.hits == 0, count == 0);
    EXPECT_EQ(counts.misses <= kAllExperts, count == kAllExperts);
    EXPECT_EQ(drafting_->executor.expert_slots(), count);
  }
}

TEST_P(CachedExperts, ComeBesideStreamedPages) {
  start(
      {.runs = 3, .context = 400, .sequences = 3, .kv_resident = 64, .spec = 4, .expert_cache = 9},
      {}, kv_format_named("int8"));
  walk(3, 20);
}

TEST_P(CachedExperts, CountWhatARequestFetched) {
  start({.context = 400, .expert_cache = 0}, {.is_on = false});
  const ExpertSizes sizes = expert_sizes(drafting_->program, drafting_->weights);
  for (int32_t again = 0; again < 2; ++again) {
    const ExpertCounts counts = ask({.prompt = {5}, .max_tokens = 10}).experts;
    // Each token takes two experts in each of three layers. A GPU may have run one step ahead.
    EXPECT_NEAR(counts.misses, 60, 6);
    EXPECT_EQ(counts.fetched_bytes, counts.misses * sizes.widest);
  }
}

TEST_P(CachedExperts, GiveRoomToAGrowingContextAndTakeItBack) {
  const Program program = compile_small_sparse_model();
  const DeviceWeights resident(device(), program, "");
  const ExecutorOptions options{.step_rows = 64, .context = 2048};
  Executor plain(device(), program, resident, options);
  const DeviceWeights weights(device(), program, "", {.has_experts_on_host = true});
  const ExpertSizes sizes = expert_sizes(program, weights);

  // The least memory in which the context fits, which leaves the experts none of their own.
  DeviceOptions tight = device_options();
  const auto limits = std::views::iota(int32_t{1}, int32_t{1} << 16);
  const uint64_t unit = 16 << 10;
  tight.memory_limit = unit * (*std::ranges::partition_point(
                                   limits,
                                   [&](uint64_t units) {
                                     try {
                                       expected_sizes(device().kind(), units * unit, UINT64_MAX,
                                                      program, options, &device(), sizes);
                                       return false;
                                     } catch (const OutOfMemory&) {
                                       return true;
                                     }
                                   }) +
                               1) +
                       (device().kind() == DeviceKind::kCuda ? kGpuReservedBytes : 0);
  const std::unique_ptr<Device> small = open_device(tight);
  Executor shared(*small, program, weights, options);
  ASSERT_EQ(shared.expert_slots(), 24);

  const auto expect_equal_steps = [&](int32_t length, int32_t rows) {
    const Tokens all = tokens(length, length);
    Prefix slots[2];
    for (int32_t start = 0; start < length; start += rows) {
      const auto hash_of = [&](Executor& executor, Prefix& slot) {
        const reprise::Run run{.parent = &slot,
                               .tokens = std::span(all).subspan(start, rows),
                               .slot = &slot,
                               .reads = {{.position = start + rows - 1}}};
        return executor.step({&run, 1}).reads[0].hash;
      };
      EXPECT_EQ(hash_of(shared, slots[0]), hash_of(plain, slots[1])) << start;
    }
    return shared.expert_slots();
  };
  EXPECT_EQ(expect_equal_steps(40, 1), 24);
  EXPECT_LT(expect_equal_steps(2046, 33), 24);
  EXPECT_EQ(expect_equal_steps(40, 1), 24);
}

TEST_P(CachedExperts, AreRefusedWhereThereAreNone) {
  const Program dense = compile_small_model();
  const DeviceWeights weights(device(), dense, "", {.has_experts_on_host = true});
  EXPECT_REFUSED(Executor(device(), dense, weights, {}), "no experts that a cache could hold");
}

}  // namespace
}  // namespace reprise::against_plain
