// Each KV format's size and speed, and with trained weights its distance from bf16.

#include <algorithm>

#include <nlohmann/json.hpp>

#include "compiler/compile.h"
#include "kernels/support/format.h"
#include "runtime/program/costs.h"
#include "runtime/program/mixers.h"
#include "runtime/program/weight_encodings.h"
#include "tools/bench/benchmarks.h"
#include "tools/bench/kv_quality.h"
#include "tools/output.h"
#include "tools/seeded_tokens.h"

namespace reprise {
namespace {

constexpr int32_t kDecodeSteps = 64;

struct Speed {
  double prefill_ms;
  double decode_ms;
  uint64_t logits_hash;
};

/// The medians of cold runs. One that takes over a second is timed once.
Speed speed_of(Session& session, int32_t tokens, int32_t repeats) {
  std::vector<Generation> runs;
  const Executor& executor = session.executor();
  const auto run = [&](int32_t length, int32_t steps) {
    runs.push_back(session.run(
        GenerationRequest{.prompt = seeded_tokens(0, length, executor.geometry().vocabulary),
                          .max_tokens = steps + 1}));
  };
  run(std::min(tokens, executor.limits().rows), 1);
  runs.clear();
  while (std::ssize(runs) < repeats && (runs.empty() || runs[0].prefill_ms < 1000))
    run(tokens, kDecodeSteps);
  const auto median = [&](double Generation::* time) {
    std::ranges::sort(runs, {}, time);
    return runs[runs.size() / 2].*time;
  };
  return {median(&Generation::prefill_ms), median(&Generation::decode_ms) / kDecodeSteps,
          runs[0].logits_hash};
}

/// In GB/s.
double pinned_copy_rate(Device& device) {
  constexpr size_t kBytes = 128 << 20;
  const Buffer from = device.allocate_staging(kBytes);
  const Buffer to = device.allocate(kBytes, "a copy to time");
  const std::vector<double> times = time_calls(kWarmUps, 5, [&] {
    device.upload(to.get(), from.get(), kBytes);
    device.synchronize();
  });
  return kBytes / 1e6 / times[times.size() / 2];
}

bool have_same_weights(const Program& one, const Program& other) {
  const auto form_of = [](const rpx::Weight* weight) {
    return std::tuple(weight->rows(), weight->columns(), encodings_of(*weight));
  };
  return std::ranges::equal(*one.root().weights(), *other.root().weights(), {}, form_of, form_of);
}

/// What compiles a program for the weights that are loaded. A program does not record its
/// `--weights`, but that can only be one of the encodings that it has.
CompileOptions options_of(const LoadedModel& model) {
  CompileOptions options{.folder = model.folder,
                         .random_weights = model.has_random_weights(),
                         .drafter = model.program.geometry().has_drafter};
  if (have_same_weights(compile(options), model.program)) return options;
  for (const auto& [encoding, bytes] : matrix_bytes_by_encoding(model.program)) {
    options.weights = encoding;
    if (have_same_weights(compile(options), model.program)) return options;
  }
  fail("the program no longer fits the weights of {}; compile it again", model.folder.string());
}

class FormatBench {
 public:
  FormatBench(const Bench& bench, const CompileOptions& options)
      : bench_(bench),
        name_(name_of(options.kv)),
        program_(compile(options)),
        cell_bytes_(static_cast<int64_t>(mixers_of(program_).attention.page_bytes()) / kPageRows) {}

  void time(std::span<const int32_t> lengths) const {
    const int32_t context = std::ranges::max(lengths) + kDecodeSteps + 1;
    std::vector<Speed> speeds;
    for (Session session = start(context, 0); const int32_t tokens : lengths) {
      const Speed& speed = speeds.emplace_back(speed_of(session, tokens, repeats()));
      report({{"tokens", tokens}, {"prefill_ms", speed.prefill_ms}, {"decode_ms", speed.decode_ms}},
             text("{:>6} tokens: prefill {:.1f} ms, decode {:.2f} ms", grouped(tokens),
                  speed.prefill_ms, speed.decode_ms));
    }
    const int32_t resident = bench_.command.engine.kv_resident;
    for (size_t i = 0; i < lengths.size(); ++i) {
      if (resident != 0 && lengths[i] > resident) time_streaming(lengths[i], speeds[i].logits_hash);
    }
  }

  void judge(KvQuality& quality) const {
    Session session = start(quality.context(), 0);
    const KvQuality::Result result = quality.measure(session.executor());
    report({{"mean_kl", result.mean_kl},
            {"top1_agreement", result.agreement},
            {"positions", result.positions},
            {"needles_found", result.needles},
            {"needles_at_each_depth", quality.needles_at_each_depth()}},
           text("KL {:.2e}, top-1 {:.1f}% over {} tokens; needles {} of {} each", result.mean_kl,
                100 * result.agreement, grouped(result.positions),
                OrderedJson(result.needles).dump(), quality.needles_at_each_depth()));
  }

 private:
  int32_t repeats() const { return bench_.repeats_or(3); }

  // The weights do not depend on the format.
  Session start(int32_t context, int32_t resident) const {
    return {bench_.model,
            {.executor = {.step_rows = bench_.command.engine.step_rows,
                          .context = context,
                          .sequences = 2,
                          .kv_resident = resident},
             .cache = {.is_on = false},
             .program = &program_}};
  }

  void time_streaming(int32_t tokens, uint64_t resident_hash) const {
    const int32_t resident = bench_.command.engine.kv_resident;
    const double copy_rate = pinned_copy_rate(*bench_.model.device);
    Session session = start(tokens + kDecodeSteps + 1, resident);
    const Speed speed = speed_of(session, tokens, repeats());
    if (speed.logits_hash != resident_hash) fail("streaming changed the logits in {}", name_);
    OrderedJson figures = {{"tokens", tokens},
                           {"resident", resident},
                           {"prefill_ms", speed.prefill_ms},
                           {"decode_ms", speed.decode_ms}};
    std::string line = text("{:>6} tokens, {} resident: prefill {:.1f} ms, decode {:.2f} ms",
                            grouped(tokens), grouped(resident), speed.prefill_ms, speed.decode_ms);
    // Sparse attention fetches only what it picks.
    if (std::ranges::none_of(program_.geometry().state.planes(), &Plane::is_pooled)) {
      const int64_t bytes = (tokens - resident / kPageRows * kPageRows) * cell_bytes_ *
                            mixers_of(program_).attention_layers;
      const double rate = static_cast<double>(bytes) / 1e6 / speed.decode_ms;
      figures.update({{"streamed_gb_per_second", rate}, {"pinned_copy_gb_per_second", copy_rate}});
      line += text("; {:.1f} GB/s where a pinned copy moves {:.1f}", rate, copy_rate);
    }
    report(figures, line + "; same logits");
  }

  void report(const OrderedJson& figures, const std::string& line) const {
    OrderedJson all = {{"kv", name_}, {"cell_bytes", cell_bytes_}};
    all.update(figures);
    bench_.report(all, text("{:<8} {:>5} bytes a cell, {}", name_, grouped(cell_bytes_), line));
  }

  const Bench& bench_;
  std::string name_;
  Program program_;
  int64_t cell_bytes_;
};

}  // namespace

void bench_kv(const Bench& bench) {
  const auto& [command, model] = bench;
  if (mixers_of(model.program).attention_layers == 0)
    fail("the model has no attention layers, and so no KV");
  std::vector<int32_t> lengths = command.tokens;
  if (lengths.empty()) lengths = {model.device->kind() == DeviceKind::kCuda ? 8192 : 2000};
  std::optional<KvQuality> quality;
  if (!model.has_random_weights())
    quality.emplace(model.folder, command.engine.chat_template, lengths[0],
                    command.repeats != 0 ? command.repeats : 4);
  CompileOptions options = options_of(model);
  for (const auto& [name, format] : kKvFormats) {
    // bf16 comes first, and is what quality is measured against.
    if (command.engine.kv.value_or(format) != format && !(quality && format.is_plain())) continue;
    options.kv = format;
    const FormatBench one(bench, options);
    one.time(lengths);
    if (quality) one.judge(*quality);
  }
}

}  // namespace reprise
