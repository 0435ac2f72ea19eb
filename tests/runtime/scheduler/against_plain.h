#pragma once

#include <random>

#include "runtime/cache/device_cache.h"
#include "runtime/scheduler/scheduler.h"
#include "tests/support/back_end.h"
#include "tests/support/small_model.h"
#include "tools/seeded_tokens.h"

namespace reprise::against_plain {

inline Tokens tokens(uint64_t seed, int32_t count) {
  return seeded_tokens(seed, count, kSmallVocabulary);
}

// The drafter shares the model's noise, so at this temperature it is often right, and often wrong.
inline constexpr Sampling kNoisy{.temperature = 3, .seed = 5};

/// A scheduler with drafts and a cache. Each answer is compared with that of one that has neither,
/// and queues no step ahead.
class AgainstPlain : public BackEndTest {
 protected:
  virtual Program compile_model(KvFormat kv, bool drafter) const {
    return compile_small_model(2, kv, drafter);
  }

  /// With an `expert_cache`, its experts are on the host.
  void start(ExecutorOptions options, const CacheOptions& cache = {}, KvFormat kv = {}) {
    scheduler_.reset();
    cache_.reset();
    plain_.emplace(device(), compile_model(kv, /*drafter=*/false),
                   ExecutorOptions{.runs_ahead = false});
    drafting_.emplace(device(), compile_model(kv, /*drafter=*/true), with_cache(options, cache));
    cache_.emplace(device(), drafting_->program, drafting_->executor, cache);
    scheduler_.emplace(drafting_->executor, cache_->get());
  }

  RequestId submit(GenerationRequest request) {
    request.on_finish = [this, request](const Generation& generation) {
      GenerationRequest again = request;
      again.on_finish = [&](const Generation& plain) {
        EXPECT_EQ(generation.error, "");
        EXPECT_EQ(tokens_of(generation), tokens_of(plain));
        EXPECT_EQ(generation.logits_hash, plain.logits_hash);
        EXPECT_EQ(generation.finish_reason, plain.finish_reason);
      };
      Scheduler plain(plain_->executor);
      plain.submit(std::move(again));
      plain.drain();
      drafted_ += generation.drafted_tokens;
      accepted_ += generation.accepted_tokens;
      histories_.push_back(request.prompt + tokens_of(generation));
      last_ = generation;
    };
    return scheduler_->submit(std::move(request));
  }

  Generation ask(GenerationRequest request) {
    submit(std::move(request));
    scheduler_->drain();
    return last_;
  }

  /// Random requests that continue and fork one another, some of them cancelled.
  void walk(uint32_t seed, int32_t requests,
            const std::function<void(GenerationRequest&)>& edit = {}) {
    std::mt19937 random(seed);
    const auto below = [&](size_t end) { return static_cast<int32_t>(random() % end); };
    histories_ = {tokens(seed, 50)};
    for (int32_t i = 0; i < requests; ++i) {
      Tokens prompt = histories_[below(histories_.size())];
      if (below(3) == 0 || prompt.size() > 250) prompt.resize(1 + below(prompt.size() / 2 + 1));
      const Sampling kinds[] = {{},
                                kNoisy,
                                {.temperature = 3, .top_k = 150, .repetition_penalty = 1.1F},
                                {.temperature = 4, .presence_penalty = 1, .frequency_penalty = 2}};
      GenerationRequest request{.prompt = prompt + tokens(random(), below(3)),
                                .sampling = kinds[below(4)],
                                .max_tokens = 1 + below(70),
                                .stop_tokens = tokens(random(), 4)};
      request.sampling.seed = random();
      if (below(4) == 0) request.banned_token = below(kSmallVocabulary);
      if (edit) edit(request);
      const RequestId id = submit(std::move(request));
      for (int32_t steps = below(12); steps > 0; --steps) scheduler_->step();
      if (below(8) == 0) scheduler_->cancel(id);
    }
    scheduler_->drain();
    // An edit may add a constraint, and how many drafts its masks allow depends on the clock.
    const int32_t fewest = edit ? 0 : requests;
    EXPECT_GT(accepted_, fewest);
    EXPECT_GT(drafted_, accepted_ + fewest);
    drafted_ = accepted_ = 0;
    if (cache_->get() != nullptr) cache_->get()->clear();
    for (size_t kind = 0; kind < kBlockKinds; ++kind)
      EXPECT_EQ(drafting_->executor.heap().live_blocks(static_cast<BlockKind>(kind)), 0) << kind;
  }

  struct Model {
    Model(Device& device, Program compiled, const ExecutorOptions& options)
        : program(std::move(compiled)),
          weights(device, program, "", {.has_experts_on_host = options.expert_cache.has_value()}),
          executor(device, program, weights, options) {}

    Program program;
    DeviceWeights weights;
    Executor executor;
  };

  std::optional<Model> plain_;
  std::optional<Model> drafting_;
  std::optional<DeviceCache> cache_;
  std::optional<Scheduler> scheduler_;
  std::vector<Tokens> histories_;
  Generation last_;
  int32_t drafted_ = 0;
  int32_t accepted_ = 0;
};

}  // namespace reprise::against_plain
