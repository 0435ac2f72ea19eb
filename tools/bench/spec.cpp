// Speculation: the cost of a step with drafts, of drafts that are all rejected, and the gain on a
// passage that is repeated with edits.

#include <algorithm>
#include <cstring>

#include <nlohmann/json.hpp>

#include "compiler/hooks.h"
#include "kernels/support/format.h"
#include "models/loading/model_files.h"
#include "models/text/model_text.h"
#include "runtime/support/log.h"
#include "tools/bench/benchmarks.h"
#include "tools/seeded_tokens.h"

namespace reprise {
namespace {

constexpr int32_t kDraftedAnswerTokens = 512;

Session session_of(const Bench& bench, ExecutorOptions options, int32_t context) {
  if (options.context == 0) options.context = context;
  return bench.cold_session(options);
}

/// The two take turns, and must give the same logits. Returns the medians.
std::array<Generation, 2> compare(const std::array<Session*, 2>& sessions,
                                  const GenerationRequest& request, int32_t repeats) {
  std::array<std::vector<Generation>, 2> all;
  for (int32_t i = 0; i < 2 * repeats; ++i) all[i % 2].push_back(sessions[i % 2]->run(request));
  if (all[0][0].logits_hash != all[1][0].logits_hash) fail("speculation changed the logits");
  for (std::vector<Generation>& answers : all)
    std::ranges::sort(answers, {}, &Generation::decode_ms);
  return {all[0][repeats / 2], all[1][repeats / 2]};
}

void report_answer(const Bench& bench, const char* name, const std::array<Generation, 2>& answers) {
  const auto& [plain, drafted] = answers;
  const auto steps = static_cast<double>(std::max<size_t>(plain.tokens.size(), 2) - 1);
  bench.report(
      {{"case", name},
       {"tokens", plain.tokens.size()},
       {"plain_ms", plain.decode_ms / steps},
       {"speculative_ms", drafted.decode_ms / steps},
       {"drafted_tokens", drafted.drafted_tokens},
       {"accepted_tokens", drafted.accepted_tokens}},
      text("{}, {} tokens: {:.3f} ms a token against {:.3f}, {:.2f} times as fast; {} of "
           "{} drafts accepted",
           name, plain.tokens.size(), drafted.decode_ms / steps, plain.decode_ms / steps,
           plain.decode_ms / drafted.decode_ms, drafted.accepted_tokens, drafted.drafted_tokens));
}

double time_step(const Bench& bench, Executor& executor, const Tokens& prompt, int32_t drafts) {
  Prefix slot;
  prefill(executor, prompt, slot);
  const Tokens rows(drafts + 1);
  const std::vector<double> times = time_calls(kWarmUps, bench.repeats_or(31), [&] {
    Run run{.parent = &slot,
            .tokens = rows,
            .slot = &slot,
            .provisional = drafts,
            .drafts = drafts,
            .uses_drafter = drafts > 0 && executor.speculation().uses_drafter};
    for (int32_t i = 0; i <= drafts; ++i) run.reads.push_back({.position = slot.length + i});
    executor.step({&run, 1});
    slot.roll_back(slot.length - drafts);
  });
  return times[times.size() / 2];
}

constexpr const char* kPassage =
    "The harbour office opens at seven, when the first boats come in. Marta checks each catch "
    "against the day's quota, writes the weight in the green ledger, and hands the skipper a "
    "numbered tag. Buyers may look at the crates from eight, but nothing is sold before the bell "
    "at half past. On stormy days the auction moves to the old net store behind the chapel, where "
    "the roof leaks and the light is poor. Whatever is left at noon goes to the school kitchen, "
    "and Marta locks the ledger in the safe before she walks home along the sea wall.";

// The model has seen the passage twice, with a name changed, and writes it a third time.
GenerationRequest repetition_of(const Tokenizer& tokenizer) {
  const auto with_name = [](std::string_view name) {
    std::string passage = kPassage;
    for (size_t at = 0; (at = passage.find("Marta", at)) != std::string::npos;)
      passage.replace(at, std::strlen("Marta"), name);
    return passage;
  };
  const std::string prompt = text(
      "The notice for Marta:\n{}\n\nThe same notice for Jonas:\n{}\n\nThe same notice for Helen:\n",
      kPassage, with_name("Jonas"));
  return {.prompt = tokenizer.encode(prompt),
          .max_tokens = static_cast<int32_t>(tokenizer.encode(with_name("Helen")).size())};
}

}  // namespace

void bench_spec(const Bench& bench) {
  EngineOptions options = bench.command.engine;
  if (options.spec < 2) fail("bench spec needs --spec, of 2 or more");
  const int32_t length = bench.command.tokens.empty() ? 1000 : bench.command.tokens[0];
  const int32_t context = length + kDraftedAnswerTokens + bench.repeats_or(0) + 2 * kMaxSpec;
  Session drafting = session_of(bench, options.executor(), context);

  // A program with a drafter pays for its keys even when nothing drafts, so the other has none.
  const int32_t drafts = std::exchange(options.spec, 0) - 1;
  std::unique_ptr<const LoadedModel> bare;
  try {
    if (bench.model.program.geometry().has_drafter)
      bare = load_model(find_model(options, {.config = true, .weights = true}, {kCompiler}),
                        options, kCompiler);
  } catch (const OutOfMemory&) {
    log_warning("the model does not fit twice, so plain steps append the drafter's keys too");
  }
  Session plain =
      session_of({bench.command, bare ? *bare : bench.model}, options.executor(), context);

  const Tokens prompt = seeded_tokens(1, length, plain.executor().geometry().vocabulary);
  const double plain_ms = time_step(bench, plain.executor(), prompt, 0);
  const double drafted_ms = time_step(bench, drafting.executor(), prompt, drafts);
  bench.report(
      {{"drafts", drafts}, {"step_ms", drafted_ms}, {"plain_step_ms", plain_ms}},
      text("a step that {} {} tokens and verifies {}: {:.3f} ms, {:.2f} plain steps of {:.3f}",
           drafting.executor().speculation().uses_drafter ? "drafts" : "is given", drafts,
           drafts + 1, drafted_ms, drafted_ms / plain_ms, plain_ms));

  if (bench.model.has_random_weights()) {
    // Greedy answers of random weights loop, which the lookup would guess. Noise among the first
    // few tokens does not loop, and a random drafter has other first tokens.
    return report_answer(bench, "unpredictable tokens",
                         compare({&plain, &drafting},
                                 {.prompt = prompt,
                                  .sampling = {.temperature = 100, .top_k = 20},
                                  .max_tokens = kDraftedAnswerTokens},
                                 bench.repeats_or(3)));
  }
  const ModelText model_text(bench.model.folder, options.chat_template);
  report_answer(bench, "a passage with edits",
                compare({&plain, &drafting}, repetition_of(model_text.require_tokenizer()),
                        bench.repeats_or(5)));
}

}  // namespace reprise
