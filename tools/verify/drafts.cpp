#include "tools/verify/drafts.h"

#include <algorithm>

#include "kernels/support/format.h"
#include "tools/seeded_tokens.h"

namespace reprise {
namespace {

constexpr int32_t kPromptTokens = 30;
constexpr int32_t kLength = 150;
// Few enough candidates that tokens return, so that the penalties decide.
constexpr Sampling kSampling{
    .temperature = 2, .top_k = 8, .presence_penalty = 0.5F, .frequency_penalty = 1};

/// One sequence, in steps of the caller's choosing.
class Answer {
 public:
  Answer(Executor& executor, Tokens prompt) : tokens(std::move(prompt)), executor_(executor) {
    const Run run{.tokens = std::span(tokens).first(tokens.size() - 1), .slot = &slot_};
    executor.step({&run, 1});
  }

  /// Returns how many of the drafts were accepted.
  int32_t step(const Tokens& drafts, bool uses_drafter) {
    const Tokens rows = Tokens{tokens.back()} + drafts;
    const auto count = static_cast<int32_t>(drafts.size());
    Run run{.parent = &slot_,
            .tokens = rows,
            .slot = &slot_,
            .provisional = count,
            .drafts = count,
            .uses_drafter = uses_drafter};
    for (int32_t i = 0; i <= count; ++i)
      run.reads.push_back({.position = slot_.length + i, .sampling = kSampling, .seen = seen_});
    const StepResults results = executor_.step({&run, 1});
    const int32_t accepted = count > 0 ? results.accepted.back() : 0;
    slot_.roll_back(slot_.length - count + accepted);
    for (const OutputResult& read : results.reads.first(accepted + 1)) append(read);
    return accepted;
  }

  Tokens tokens;
  std::vector<uint64_t> hashes;

 private:
  void append(const OutputResult& read) {
    const TokenId token = tokens.emplace_back(read.sampled.token);
    hashes.push_back(read.hash);
    const auto found = std::ranges::find(seen_, token, &SeenToken::token);
    ++(found != seen_.end() ? *found : seen_.emplace_back(token, 0)).generated;
  }

  Executor& executor_;
  Prefix slot_;
  std::vector<SeenToken> seen_;
};

}  // namespace

Tally check_drafts(const LoadedModel& model, const EngineOptions& options) {
  ExecutorOptions sizes = options.executor();
  sizes.step_rows = kChunkRows;
  sizes.context = kLength + 2 * kMaxSpec;
  sizes.sequences = 2;
  Executor executor(*model.device, model.program, model.weights, sizes);
  const int32_t vocabulary = executor.geometry().vocabulary;
  const Tokens prompt = seeded_tokens(1, kPromptTokens, vocabulary);
  Answer plain(executor, prompt);
  while (std::ssize(plain.tokens) < kLength + kMaxSpec) plain.step({}, false);

  Tally tally;
  const auto expect = [&](bool is_equal, size_t position) {
    if (!is_equal && tally.differing++ == 0) tally.first_difference = text("position {}", position);
  };
  Answer drafted(executor, prompt);
  for (int32_t step = 0; std::ssize(drafted.tokens) < kLength; ++step) {
    const size_t position = drafted.tokens.size();
    const auto next = std::span(plain.tokens).subspan(position, options.spec - 1);
    Tokens drafts(next.begin(), next.end());
    const int32_t right = step % options.spec;
    if (right < std::ssize(drafts)) drafts[right] = (drafts[right] + 1) % vocabulary;
    const bool uses_drafter = executor.speculation().uses_drafter && step % 3 == 2;
    const int32_t accepted = drafted.step(drafts, uses_drafter);
    expect(uses_drafter || accepted == right, position);
    tally.reused_tokens += static_cast<int64_t>(position) - 1;
  }
  for (size_t i = 0; i < drafted.hashes.size(); ++i, ++tally.rows) {
    const size_t position = kPromptTokens + i;
    expect(
        drafted.hashes[i] == plain.hashes[i] && drafted.tokens[position] == plain.tokens[position],
        position);
  }
  return tally;
}

}  // namespace reprise
