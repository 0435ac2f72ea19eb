// The state of Qwen4's kind of model, wherever its pages lie.

#include "tests/runtime/scheduler/against_plain.h"

namespace reprise::against_plain {
namespace {

class SparseState : public AgainstPlain {
 protected:
  Program compile_model(KvFormat kv, bool drafter) const override {
    return compile_small_sparse_model(kv, drafter);
  }

  /// The hashes of the logits. Without a `slot` it keeps nothing.
  std::vector<uint64_t> extend(const Prefix& parent, const Tokens& more, Prefix* slot = nullptr) {
    reprise::Run run{.parent = &parent, .tokens = more, .slot = slot};
    for (int32_t i = 0; i < std::ssize(more); ++i)
      run.reads.push_back({.position = parent.length + i});
    std::vector<uint64_t> hashes;
    for (const OutputResult& read : drafting_->executor.step({&run, 1}).reads)
      hashes.push_back(read.hash);
    return hashes;
  }
};
REPRISE_ON_EVERY_BACK_END(SparseState);

TEST_P(SparseState, IsDraftedForkedAndCachedExactly) {
  start({.step_rows = 50, .runs = 3, .context = 400, .sequences = 3, .spec = 4},
        {.device_bytes = 1 << 20, .ram_bytes = 4 << 20});
  walk(1, 30);
}

TEST_P(SparseState, StreamsInEveryKvFormat) {
  for (const auto& [name, format] : kKvFormats) {
    SCOPED_TRACE(name);
    start({.runs = 3, .context = 400, .sequences = 3, .kv_resident = 64, .spec = 5}, {}, format);
    walk(6, name == "bf16" || name == "k8v4" ? 30 : 8);
  }
}

TEST_P(SparseState, DraftsTheSameAfterAMountOrWithStreamedPages) {
  const GenerationRequest request{.prompt = tokens(1, 190), .sampling = kNoisy, .max_tokens = 90};
  start({.context = 400, .spec = 4, .drafter = DrafterKind::kMtp});
  const Generation cold = ask(request);
  ASSERT_GT(cold.accepted_tokens, 10);
  start({.context = 400, .kv_resident = 64, .spec = 4, .drafter = DrafterKind::kMtp});
  for (const Tier tier : {Tier::kNone, Tier::kDevice}) {
    const Generation again = ask(request);
    EXPECT_EQ(again.hit.tier, tier);
    EXPECT_EQ(again.drafted_tokens, cold.drafted_tokens);
    EXPECT_EQ(again.accepted_tokens, cold.accepted_tokens);
  }
}

TEST_P(SparseState, FetchesNothingThatTheDeviceHolds) {
  start({.context = 400, .sequences = 2, .kv_resident = 64, .spec = 2}, {.is_on = false});
  Executor& executor = drafting_->executor;
  Prefix slot;
  extend(slot, tokens(1, 320), &slot);
  const std::vector first = extend(slot, {7});
  for (const BlockRef& page : std::span(slot.pages).subspan(1))
    std::fill_n(executor.address_of(page->id),
                executor.heap().layout().block_bytes(BlockKind::kPage), std::byte{});
  EXPECT_EQ(extend(slot, {7}), first);

  // The same pages hold another sequence now.
  slot = {};
  extend(slot, tokens(2, 320), &slot);
  const uint64_t second = extend(slot, {7})[0];
  slot = {};
  EXPECT_EQ(second, extend(slot, tokens(2, 320) + Tokens{7}).back());
}

TEST_P(SparseState, NeedsEachOfItsPlanes) {
  start({.context = 400, .sequences = 2, .spec = 2}, {.is_on = false});
  Executor& executor = drafting_->executor;
  const StateLayout& layout = executor.heap().layout();
  std::vector cold = extend({}, tokens(1, 103) + tokens(2, 40));
  cold.erase(cold.begin(), cold.begin() + 103);
  for (const std::string_view lost : {"", "index.0", "open_block.1", "tokens.0", "ngram_conv.0"}) {
    Prefix slot;
    extend(slot, tokens(1, 103), &slot);
    for (size_t i = 0; i < layout.planes().size(); ++i) {
      const Plane& plane = layout.planes()[i];
      if (plane.name != lost) continue;
      const bool is_paged = plane.retention == Retention::kPaged;
      const BlockRef& block = is_paged ? slot.pages[1] : slot.window_rows.at(103 - plane.window);
      device().fill(executor.address_of(block->id) +
                        layout.plane_offset(is_paged ? BlockKind::kPage : BlockKind::kWindowRow, i),
                    0, plane.bytes);
    }
    EXPECT_EQ(extend(slot, tokens(2, 40)) == cold, lost.empty()) << lost;
  }
}

}  // namespace
}  // namespace reprise::against_plain
