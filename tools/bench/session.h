#pragma once

#include "runtime/engine/engine.h"
#include "tools/bench/benchmarks.h"
#include "tools/seeded_tokens.h"

namespace reprise {

/// An executor with the command's cache, and a second engine over it that has none.
class Session {
 public:
  Session(const Bench& bench, int32_t context, const CacheOptions& cache);

  Generation cached(GenerationRequest request) { return answer(with_cache_, std::move(request)); }
  Generation cold(GenerationRequest request) { return answer(without_cache_, std::move(request)); }
  Tokens tokens(uint64_t seed, int32_t count) const;

  Executor executor;
  DeviceCache cache;

 private:
  static Generation answer(Engine& engine, GenerationRequest request);

  Engine with_cache_;
  Engine without_cache_;
};

}  // namespace reprise
