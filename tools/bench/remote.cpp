// The shared tier: a restore against plain GETs of the same objects, and the gaps that another
// client sees meanwhile.

#include <random>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "runtime/cache/shared/s3_store.h"
#include "runtime/cache/shared/shared_tier.h"
#include "tools/bench/session.h"
#include "tools/output.h"

namespace reprise {
namespace {

/// A new prefix within --cache-remote.
class TrialBucket {
 public:
  explicit TrialBucket(const CacheOptions& given)
      : options{.always_restores = true,
                .remote = text("{}/reprise-bench-{:08x}", shared::S3Settings(given.remote).location,
                               std::random_device()()),
                .remote_timeout_ms = given.remote_timeout_ms},
        store_(shared::S3Settings(options.remote)) {}

  /// In GB/s, of fetching all pages with nothing checked or copied on.
  double plain_rate() {
    std::vector<shared::ListedObject> pages = list();
    std::erase_if(pages, [](const auto& it) { return it.name.find(".page") == std::string::npos; });
    std::vector buffers(shared::kRestoreLanes, std::vector<std::byte>(shared::kMaxObjectBytes));
    std::atomic<uint64_t> bytes = 0;
    const auto start = shared::Clock::now();
    crew_.for_each(pages.size(), [&](size_t index, int32_t lane) {
      bytes += store_.get(pages[index].name, buffers[lane], soon()).value_or(0);
    });
    return static_cast<double>(bytes) / 1e6 / milliseconds_since(start);
  }

  void clear() {
    const std::vector<shared::ListedObject> objects = list();
    crew_.for_each(objects.size(),
                   [&](size_t index, int32_t) { store_.remove(objects[index].name, soon()); });
  }

  const CacheOptions options;

 private:
  static shared::Clock::time_point soon() { return shared::Clock::now() + std::chrono::minutes(1); }

  std::vector<shared::ListedObject> list() {
    std::vector<shared::ListedObject> objects;
    std::string position;
    do {
      store_.list(position, objects, soon());
    } while (!position.empty());
    return objects;
  }

  shared::S3Store store_;
  shared::Crew crew_{shared::kRestoreLanes};
};

struct TimedRestore {
  Generation answer;
  int64_t bytes = 0;
  /// From the request's arrival to its mount, so with the lookup.
  double ms = 0;
  double longest_gap_ms = 0;
};

TimedRestore restore_beside_a_decode(const Bench& bench, GenerationRequest request, int32_t context,
                                     const CacheOptions& cache) {
  constexpr int32_t kTokensBefore = 8;
  SessionOptions options{.executor = bench.command.engine.executor(), .cache = cache};
  options.executor.context = context;
  options.executor.runs = options.executor.sequences = 2;
  Session session(bench.model, options);
  TimedRestore timed;
  int32_t decoded = 0;
  bool has_ended = false;
  auto last = shared::Clock::now();
  session.submit(GenerationRequest{.prompt = {0}, .on_token = [&](TokenId) {
                                     const double gap = milliseconds_since(
                                         std::exchange(last, shared::Clock::now()));
                                     if (++decoded > kTokensBefore)
                                       timed.longest_gap_ms = std::max(timed.longest_gap_ms, gap);
                                     return !has_ended;
                                   }});
  while (decoded < kTokensBefore) session.step();
  request.on_progress = [&, start = shared::Clock::now()](const Generation& so_far) {
    if (so_far.tokens.empty()) timed.ms = milliseconds_since(start);
  };
  request.on_finish = [&](Generation answer) {
    timed.answer = std::move(answer);
    has_ended = true;
  };
  session.submit(std::move(request));
  session.drain();
  timed.bytes = session.cache()->cold_store(Tier::kRemote)->counts().read_bytes;
  return timed;
}

}  // namespace

void bench_remote(const Bench& bench) {
  if (bench.command.engine.cache.remote.empty()) fail("bench remote needs --cache-remote");
  const Geometry& geometry = bench.model.program.geometry();
  const int32_t length = bench.command.tokens.empty() ? std::min(68'000, geometry.max_positions - 4)
                                                      : bench.command.tokens[0];
  if (length <= kPageRows) fail("--tokens is {}; it must be above {}", length, kPageRows);
  const GenerationRequest request{.prompt = seeded_tokens(1, length, geometry.vocabulary),
                                  .max_tokens = 4};
  const int32_t context = length + request.max_tokens;

  TrialBucket trial(bench.command.engine.cache);
  const Generation cold = BenchSession(bench, context, trial.options).cached(request);
  // The first pass warms the store up for both.
  const double plain_rate = std::max(trial.plain_rate(), trial.plain_rate());
  const TimedRestore timed = restore_beside_a_decode(bench, request, context, trial.options);
  trial.clear();
  if (timed.answer.hit.tier != Tier::kRemote || timed.answer.hit.position < length - kPageRows)
    fail("the conversation was not restored from the shared tier");
  if (timed.answer.logits_hash != cold.logits_hash) fail("the shared tier changed the logits");
  const double rate = static_cast<double>(timed.bytes) / 1e6 / timed.ms;
  bench.report({{"tokens", length},
                {"restore_ms", timed.ms},
                {"prefill_ms", cold.prefill_ms},
                {"restore_gb_per_second", rate},
                {"plain_gb_per_second", plain_rate},
                {"longest_gap_ms", timed.longest_gap_ms}},
               text("restoring {} tokens, {}: {:.0f} ms against {:.0f} to read them again; {:.2f} "
                    "GB/s of the store's {:.2f}; another client's longest gap was {:.1f} ms",
                    grouped(length), mebibytes(timed.bytes), timed.ms, cold.prefill_ms, rate,
                    plain_rate, timed.longest_gap_ms));
}

}  // namespace reprise
