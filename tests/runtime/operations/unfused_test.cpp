// Fusion is only an optimisation: a model runs as its builder wrote it. With keys and values in
// bf16 it has the same bits.

#include <cmath>
#include <set>

#include "runtime/executor/executor.h"
#include "runtime/operations/operation_kind.h"
#include "tests/support/back_end.h"
#include "tests/support/model_ir.h"
#include "tests/support/small_model.h"
#include "tools/seeded_tokens.h"

namespace reprise {
namespace {

constexpr int32_t kLength = 90;

class Unfused : public BackEndTest {
 protected:
  /// The logits after each token, with steps of `rows` rows.
  std::vector<float> logits_of(const Program& program, int32_t rows) {
    const DeviceWeights weights(device(), program, "");
    Executor executor(device(), program, weights, {.step_rows = kLength, .context = kLength});
    const Tokens tokens = seeded_tokens(1, kLength, kSmallVocabulary);
    std::vector<float> logits(size_t{kLength} * kSmallVocabulary);
    Prefix slot;
    for (int32_t first = 0; first < kLength; first += rows) {
      reprise::Run run{
          .parent = &slot, .tokens = std::span(tokens).subspan(first, rows), .slot = &slot};
      for (int32_t at = first; at < first + rows; ++at) run.reads.push_back({.position = at});
      executor.step({&run, 1}, {.logits = &logits[static_cast<size_t>(first) * kSmallVocabulary]});
    }
    return logits;
  }

  static bool have_same_bits(const std::vector<float>& a, const std::vector<float>& b) {
    return std::ranges::equal(std::as_bytes(std::span(a)), std::as_bytes(std::span(b)));
  }
};
REPRISE_ON_EVERY_BACK_END(Unfused);

TEST_P(Unfused, HasTheBitsOfFused) {
  const std::string ir = small_model_ir();
  const std::vector<float> fused = logits_of(compile_ir(ir), kLength);
  const Program unfused = compile_ir(ir, /*fuses=*/false);
  for (const int32_t rows : {kLength, 1})
    EXPECT_TRUE(have_same_bits(logits_of(unfused, rows), fused)) << rows;
}

// rope_append encodes a head without rounding it to bf16 first, so here the two only come close.
TEST_P(Unfused, IsExactByItselfAndCloseToFusedWithCodedKeys) {
  for (const char* format : {"int8", "int8-rot"}) {
    const std::string ir = small_model_ir(kv_format_named(format));
    const Program program = compile_ir(ir, /*fuses=*/false);
    const std::vector<float> unfused = logits_of(program, kLength);
    EXPECT_TRUE(have_same_bits(logits_of(program, 1), unfused)) << format;
    const std::vector<float> fused = logits_of(compile_ir(ir), kLength);
    for (size_t i = 0; i < fused.size(); ++i)
      ASSERT_NEAR(unfused[i], fused[i], 0.05) << format << " at " << i;
  }
}

TEST_P(Unfused, IsExactByItselfWithFourBitKeys) {
  const Program program = compile_ir(small_model_ir(kv_format_named("q4_0")), /*fuses=*/false);
  EXPECT_TRUE(have_same_bits(logits_of(program, 1), logits_of(program, kLength)));
}

TEST_P(Unfused, DraftsAsFused) {
  const auto draft_logits = [&](bool fuses) {
    const Program program = compile_ir(small_model_ir({}, /*drafter=*/true), fuses);
    const DeviceWeights weights(device(), program, "");
    Executor executor(device(), program, weights, {.context = kLength, .spec = 2});
    const Tokens tokens = seeded_tokens(1, 9, kSmallVocabulary);
    Prefix slot;
    reprise::Run run{.tokens = tokens, .slot = &slot};
    executor.step({&run, 1});
    run = {.parent = &slot,
           .tokens = std::span(tokens).first(2),
           .slot = &slot,
           .provisional = 1,
           .reads = {{.position = 9}, {.position = 10}},
           .drafts = 1,
           .uses_drafter = true};
    std::vector<float> logits(kSmallVocabulary);
    executor.step({&run, 1}, {.draft_logits = logits.data()});
    EXPECT_NE(logits[0], logits[1]);
    return logits;
  };
  EXPECT_TRUE(have_same_bits(draft_logits(false), draft_logits(true)));
}

TEST(Operations, AllStandInAFusedOrAnUnfusedModel) {
  const std::string ir = small_model_ir(kv_format_named("q4_0"), /*drafter=*/true);
  const Program seeing = compile_small_seeing_model();
  // Only a control vector's file brings this one.
  std::set<std::string_view> used = {operations::add_constant.name};
  for (const Program& program :
       {compile_ir(ir, /*fuses=*/false), compile_ir(ir), compile_small_mixture(),
        compile_small_sparse_model(), seeing, *seeing.tower()}) {
    for (const Stage& stage : program.computation().stages) {
      for (const Operation& operation : stage.operations) used.insert(operation.kind->name);
    }
  }
  EXPECT_EQ(used, std::set(std::begin(kOperationNames), std::end(kOperationNames)));
}

}  // namespace

}  // namespace reprise
