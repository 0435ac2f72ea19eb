// Times an agent's turns, each of which brings one more screenshot. The clock runs from the decoded
// pixels to the first token, so it covers resizing, hashing, the tower and the prefill.

#include <algorithm>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "tools/bench/session.h"
#include "tools/output.h"
#include "tools/seeded_images.h"

namespace reprise {

void bench_images(const Bench& bench) {
  constexpr ImageSize kScreen{1920, 1080};
  constexpr int32_t kWordsInTurn = 20;
  const Program* tower = bench.model.program.tower();
  if (tower == nullptr) fail("bench images needs a model with a vision tower");
  const ImageReader reader(tower_shape_of(*tower).limited_to(bench.command.engine.image_max_tokens),
                           tower_identity_of(*tower), {});
  const int32_t image_tokens = reader.outline(kScreen)->tokens();
  const int32_t turns = bench.repeats_or(21);
  BenchSession session(bench, turns * (image_tokens + 2 * kWordsInTurn) + 1,
                       bench.command.engine.cache);

  uint64_t seed = 0;
  Generation last;
  const auto take_turn = [&](GenerationRequest& request) {
    Bitmap screenshot = seeded_bitmap(++seed, kScreen);
    const auto start = std::chrono::steady_clock::now();
    request.prompt = std::move(request.prompt) + session.tokens(seed, kWordsInTurn);
    request.images.push_back(
        {static_cast<int32_t>(request.prompt.size()), reader.read(std::move(screenshot), "")});
    request.prompt =
        std::move(request.prompt) + Tokens(image_tokens) + session.tokens(~seed, kWordsInTurn);
    last = session.cached(request);
    return milliseconds_since(start);
  };

  constexpr int32_t kAlone = 5;
  std::vector<double> times;
  for (int32_t i = -kWarmUps; i < kAlone; ++i) {
    GenerationRequest alone{.max_tokens = 1};
    if (const double time = take_turn(alone); i >= 0) times.push_back(time);
  }
  std::ranges::sort(times);
  bench.report(
      {{"image_tokens", image_tokens}, {"median_ms", times[kAlone / 2]}},
      text("a screenshot of {} tokens: first token in {:.1f} ms (median of {}; {:.1f} to {:.1f})",
           grouped(image_tokens), times[kAlone / 2], kAlone, times.front(), times.back()));

  GenerationRequest conversation{.max_tokens = 1};
  for (int32_t turn = 1; turn < turns; ++turn) take_turn(conversation);
  const int64_t before = session.executor().encoded_images();
  const double time = take_turn(conversation);
  const int64_t encoded = session.executor().encoded_images() - before;
  const bool is_exact = session.cold(conversation).logits_hash == last.logits_hash;
  bench.report({{"turn", turns},
                {"ms", time},
                {"encoded_images", encoded},
                {"prompt_tokens", last.prompt_tokens},
                {"cached_tokens", last.hit.position},
                {"exact", is_exact}},
               text("turn {}: first token in {:.1f} ms, {} encoded, {} of {} tokens cached", turns,
                    time, encoded, grouped(last.hit.position), grouped(last.prompt_tokens)));
  if (!is_exact) fail("the last turn's logits differ from those of a cold run");
}

}  // namespace reprise
