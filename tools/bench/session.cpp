#include "tools/bench/session.h"

#include "kernels/support/error.h"

namespace reprise {
namespace {

ExecutorOptions options_of(const Bench& bench, int32_t context, const CacheOptions& cache) {
  ExecutorOptions options = with_cache(bench.command.engine.executor(), cache);
  if (options.context == 0) options.context = context;
  // The cold run has room of its own, so that it never pushes the cache aside.
  ++options.sequences;
  return options;
}

}  // namespace

Session::Session(const Bench& bench, int32_t context, const CacheOptions& options)
    : executor(*bench.model.device, bench.model.program, bench.model.weights,
               options_of(bench, context, options)),
      cache(*bench.model.device, bench.model.program, executor, options, {bench.model.folder}),
      with_cache_(executor, cache.get()),
      without_cache_(executor) {}

Tokens Session::tokens(uint64_t seed, int32_t count) const {
  return seeded_tokens(seed, count, executor.geometry().vocabulary);
}

Generation Session::answer(Engine& engine, GenerationRequest request) {
  Generation result;
  request.on_finish = [&](Generation generation) { result = std::move(generation); };
  engine.submit(std::move(request));
  engine.drain();
  if (result.finish_reason == FinishReason::kFailed) throw Error(result.error);
  return result;
}

}  // namespace reprise
