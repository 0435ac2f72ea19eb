// No request can starve another. These count a session's steps, and take no time.

#include <map>

#include <gtest/gtest.h>

#include "models/loading/model_files.h"
#include "runtime/session/session.h"
#include "tests/support/small_model.h"
#include "tests/support/trees.h"
#include "tools/seeded_tokens.h"

namespace reprise {
namespace {

constexpr int32_t kFewSteps = 6;

class Fairness : public testing::Test {
 protected:
  static Tokens prompt(uint64_t seed, int32_t count) {
    return seeded_tokens(seed, count, kSmallVocabulary);
  }

  void start(const SessionOptions& options) {
    session_.emplace(load_model({.program = compile_small_model()},
                                {.device = {.kind = DeviceKind::kCpu, .threads = 1}}, {}),
                     options);
  }

  /// Submits a request, and returns the steps until it has ended.
  template <typename Request>
  int32_t steps_of(Request request) {
    bool has_ended = false;
    request.on_finish = [&](const auto& result) {
      EXPECT_TRUE(result.error == decltype(result.error)());
      has_ended = true;
    };
    session_->submit(std::move(request));
    int32_t steps = 0;
    // NOLINTNEXTLINE(bugprone-infinite-loop): a step calls `on_finish`
    for (; !has_ended; ++steps) session_->step();
    return steps;
  }

  void expect_small_requests_to_pass() {
    const int64_t pending = session_->pending();
    EXPECT_LE(steps_of(GenerationRequest{.prompt = prompt(7, 9), .max_tokens = 2}), kFewSteps);
    EXPECT_LE(steps_of(ScoringRequest{.plan = document_tree(prompt(8, 9), {{1, 1}, {2, 2}})}),
              kFewSteps);
    EXPECT_EQ(session_->pending(), pending);
  }

  std::optional<Session> session_;
};

TEST_F(Fairness, SmallRequestsPassEightAnswersThatHaveAllSeats) {
  start({.executor = {.step_rows = 128, .runs = 8, .context = 600, .sequences = 8, .forks = true}});
  session_->submit(
      8, [](int64_t) { return GenerationRequest{.prompt = prompt(1, 20), .max_tokens = 500}; });
  for (int32_t step = 0; step < 10; ++step) session_->step();
  ASSERT_EQ(session_->statistics().running, session_->parallel());
  expect_small_requests_to_pass();
}

TEST_F(Fairness, AnswersThatTakeTurnsWithPlansGoOnAndKeepTheirBits) {
  constexpr int32_t kTokens = 40;
  for (const int32_t seats : {1, 4}) {
    std::map<int64_t, uint64_t> hashes[2];
    for (const bool has_plans : {false, true}) {
      start({.executor = {.step_rows = 128,
                          .runs = seats,
                          .context = 600,
                          .sequences = seats,
                          .forks = true,
                          .runs_ahead = true}});
      for (int32_t i = 0; i < seats; ++i) {
        session_->submit(GenerationRequest{.prompt = prompt(i, 20),
                                           .max_tokens = kTokens,
                                           .on_finish = [&, i](const Generation& it) {
                                             hashes[has_plans ? 1 : 0][i] = it.logits_hash;
                                           }});
      }
      int32_t steps = 0;
      int32_t plans = 0;
      for (; has_plans && std::ssize(hashes[1]) < seats && steps < 10 * kTokens; ++plans)
        steps += steps_of(ScoringRequest{.plan = document_tree(prompt(9 + plans, 9), {{1}, {2}})});
      session_->drain();
      // Each of several answers sits out one step in four.
      EXPECT_LT(steps, seats == 1 ? 3 * kTokens : 3 * kTokens / 2);
      EXPECT_EQ(plans > 5, has_plans);
    }
    EXPECT_EQ(hashes[0], hashes[1]);
  }
}

TEST_F(Fairness, SmallRequestsPassATreeOfTwoThousandCandidates) {
  start({.executor = {.step_rows = 128, .runs = 8, .context = 600, .sequences = 8, .forks = true}});
  Plan tree;
  const int32_t document = tree.add(kNoNode, Piece::of(prompt(1, 100)));
  for (TokenId first = 0; first < 20; ++first) {
    const int32_t branch = tree.add(document, Piece::of(Tokens{first}));
    for (TokenId second = 0; second < 100; ++second) {
      const int32_t leaf = tree.add(branch, Piece::of(Tokens{second, 1, 2}));
      tree.results.push_back({std::to_string(leaf), PlanResult::Kind::kLogprobs, leaf, document});
    }
  }
  session_->submit(ScoringRequest{.plan = {lower(tree)}});
  for (int32_t step = 0; step < 10; ++step) session_->step();
  expect_small_requests_to_pass();
}

TEST_F(Fairness, ALongPromptEndsBeforeDocumentsThatKeepComingWhenOnlyOneFits) {
  constexpr int32_t kTokens = 1500;
  start({.executor = {.step_rows = 128, .runs = 4, .context = kTokens + 10, .forks = true},
         .cache = {.device_bytes = 0}});
  int32_t documents = 0;
  const std::function<void()> score_next = [&] {
    session_->submit(
        ScoringRequest{.plan = document_tree(prompt(2 + documents, kTokens), {{1}, {2}}),
                       .on_finish = [&](const PlanOutcome& outcome) {
                         EXPECT_EQ(outcome.error, std::nullopt);
                         if (++documents < 2) score_next();
                       }});
  };
  std::optional<int32_t> documents_before;
  session_->submit(GenerationRequest{.prompt = prompt(1, kTokens),
                                     .max_tokens = 2,
                                     .on_finish = [&](const Generation& generation) {
                                       EXPECT_EQ(generation.error, "");
                                       documents_before = documents;
                                     }});
  score_next();
  session_->drain();
  EXPECT_EQ(documents_before, 0);
  EXPECT_EQ(documents, 2);
}

}  // namespace
}  // namespace reprise
