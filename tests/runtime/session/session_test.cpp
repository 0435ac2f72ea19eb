// The rules of jobs, and what happens when the session's thread fails.

#include "runtime/session/session.h"

#include <future>
#include <stdexcept>
#include <string>
#include <vector>

#include "models/loading/model_files.h"
#include "models/requests/salt.h"
#include "tests/support/refusal.h"
#include "tests/support/small_model.h"
#include "tools/seeded_tokens.h"

namespace reprise {
namespace {

class Sessions : public testing::Test {
 protected:
  static GenerationRequest request(uint64_t seed, int32_t max_tokens = 2) {
    return {.prompt = seeded_tokens(seed, 5, kSmallVocabulary), .max_tokens = max_tokens};
  }

  /// A request that appends `name` to `ended_` when it ends.
  GenerationRequest named(char name) {
    GenerationRequest each = request(name);
    each.on_finish = [this, name](const Generation&) { ended_ += name; };
    return each;
  }

  std::string ended_;
  Session session_{load_model({.program = compile_small_model()},
                              {.device = {.kind = DeviceKind::kCpu, .threads = 1}}, {}),
                   {.executor = {.step_rows = 16, .runs = 2, .context = 128, .sequences = 2}}};
};

TEST_F(Sessions, ALargeJobLetsALaterOneIn) {
  session_.submit({named('a'), named('b'), named('c'), named('d'), named('e')});
  session_.submit(named('X'));
  EXPECT_EQ(session_.pending(), 6);
  session_.drain();
  EXPECT_EQ(ended_, "aXbcde");
  EXPECT_EQ(session_.statistics().prompt_tokens, 6 * 5);
  EXPECT_EQ(session_.statistics().generated_tokens, 6 * 2);
}

TEST_F(Sessions, ARequestIsMadeOnlyWhenItsTurnComes) {
  int64_t made = 0;
  const JobId job = session_.submit(1000, [&](int64_t place) {
    EXPECT_EQ(place, made++);
    return named(static_cast<char>('a' + place));
  });
  EXPECT_EQ(session_.pending(), 1000);
  while (ended_.size() < 4) session_.step();
  session_.cancel(job);
  session_.drain();
  EXPECT_EQ(ended_, "abcd");
  EXPECT_EQ(made, 4 + session_.parallel());
}

TEST_F(Sessions, ItTellsHowLongAStepHasTaken) {
  std::promise<std::chrono::steady_clock::duration> inside;
  GenerationRequest slow = request(0);
  slow.on_finish = [&](const Generation&) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    inside.set_value(session_.time_in_step());
  };
  EXPECT_EQ(session_.time_in_step().count(), 0);
  session_.submit(slow);
  session_.start();
  EXPECT_GE(inside.get_future().get(), std::chrono::milliseconds(20));
  while (session_.time_in_step().count() > 0) std::this_thread::yield();
}

TEST(Salts, OnlyALongOneBecomesADigest) {
  // Cache folders and traces hold hashes of these very bytes.
  for (const std::string& salt : {std::string(), std::string("é"), std::string(4096, 's')})
    EXPECT_EQ(held_salt(salt), salt);
  const std::string digest = held_salt(std::string(4097, 's'));
  EXPECT_EQ(digest.size(), 33);
  EXPECT_NE(digest, held_salt(std::string(4096, 's') + 't'));
  EXPECT_NE(digest, held_salt(digest));
}

TEST_F(Sessions, OneBadRequestRefusesItsWholeJob) {
  EXPECT_REFUSED(session_.submit({named('a'), GenerationRequest{.prompt = {kSmallVocabulary}}}),
                 "out of range");
  session_.submit(named('b'));
  session_.drain();
  EXPECT_EQ(ended_, "b");
}

TEST_F(Sessions, CancellingDropsWhatRunsAndWhatWaits) {
  const JobId begun = session_.submit({named('a'), named('b'), named('c')});
  session_.step();
  EXPECT_EQ(session_.statistics().running, 2);
  const JobId kept = session_.submit(named('X'));
  session_.cancel(session_.submit(named('d')));
  session_.cancel(begun);
  session_.drain();
  EXPECT_EQ(ended_, "X");
  session_.cancel(kept);
  session_.step();
  EXPECT_EQ(session_.pending(), 0);
  EXPECT_EQ(session_.statistics().running, 0);
}

TEST_F(Sessions, ACallbackMaySubmit) {
  GenerationRequest first = request(0);
  first.on_finish = [&](const Generation&) { session_.submit(named('a')); };
  session_.submit(first);
  session_.drain();
  EXPECT_EQ(ended_, "a");
}

TEST_F(Sessions, AFailureOnItsThreadEndsEveryRequestAndEveryLaterOne) {
  std::vector<std::string> errors;
  const auto failing = [&] {
    GenerationRequest each = request(errors.size());
    each.on_token = [](TokenId) -> bool { throw std::runtime_error("broken"); };
    each.on_finish = [&](const Generation& result) {
      EXPECT_EQ(result.finish_reason, FinishReason::kFailed);
      errors.push_back(result.error);
    };
    return each;
  };
  // Two of these run, one waits within its job, and one waits in the scheduler.
  session_.submit({failing(), failing(), failing()});
  session_.submit(failing());
  const auto failed = std::make_shared<std::promise<void>>();
  std::future<void> failure = failed->get_future();
  session_.start([failed] { failed->set_value(); });
  failure.wait();
  EXPECT_EQ(errors, std::vector<std::string>(4, "broken"));
  EXPECT_EQ(session_.failure()->code(), ErrorCode::kInternal);

  PlanOutcome later;
  session_.submit(
      ScoringRequest{.on_finish = [&](PlanOutcome outcome) { later = std::move(outcome); }});
  EXPECT_EQ(later.error, "broken");
  EXPECT_EQ(session_.pending(), 0);
}

}  // namespace
}  // namespace reprise
