#include <functional>

#include "compiler/hooks.h"
#include "kernels/support/format.h"
#include "models/loading/model_files.h"
#include "runtime/operations/table.h"
#include "tools/commands.h"
#include "tools/output.h"
#include "tools/verify/checks.h"
#include "tools/verify/drafts.h"

namespace reprise {
namespace {

using Check = std::function<void(Probe&)>;

/// The most keys in the blocks that a row of sparse attention picks. 0 for any other model.
int32_t budget_of(const Program& program) {
  const Stage& trunk = *program.computation().stage(kTrunk);
  const auto found =
      std::ranges::find(trunk.operations, &operations::sparse_attention, &Operation::kind);
  if (found == trunk.operations.end()) return 0;
  const OperationView op = program.view(trunk, *found);
  return op.width("picked") * op.count("block");
}

class Verifier {
 public:
  Verifier(const LoadedModel& model, const ExecutorOptions& placement)
      : model_(model), placement_(placement) {}

  /// Reads `cold` in one step. The checks after it compare with that.
  void begin(ColdRun cold) {
    cold_ = std::move(cold);
    Tally unused;
    Probe probe(model_, cold_, length(), unused);
    probe.step({probe.own(0, length())});
    if (cold_.logits.begin()->second == cold_.logits.rbegin()->second) {
      fail("the model's logits do not depend on its input, so no check could fail");
    }
  }

  /// The same for a run with `what`, whose last logits must differ from those without.
  void begin_with(std::string_view what, ColdRun cold, const std::vector<float>& plain_logits) {
    begin(std::move(cold));
    if (last_logits() == plain_logits) fail("{} changed no logit, so no check could fail", what);
  }

  const std::vector<float>& last_logits() const { return cold_.logits.rbegin()->second; }

  void check(std::string_view name, const Check& run, int32_t step_rows = 0) {
    constexpr int32_t kRoomForChildren = 512;
    Tally tally;
    Probe probe(model_, cold_, step_rows != 0 ? step_rows : length() + kRoomForChildren, tally,
                placement_);
    run(probe);
    const bool is_unsplit = step_rows >= length();
    if (tally.rows == 0 || (tally.reused_tokens == 0 && !is_unsplit)) {
      fail("the check '{}' reused nothing", name);
    }
    report(name, tally);
  }

  void report(std::string_view name, const Tally& tally) {
    ++checks_;
    if (tally.differing == 0) {
      print(text("ok    {:<32} {:>6} rows equal, {:>7} tokens reused\n", name, grouped(tally.rows),
                 grouped(tally.reused_tokens)));
      return;
    }
    ++failures_;
    print(text("FAIL  {:<32} {} of {} rows differ, first at {}\n", name, grouped(tally.differing),
               grouped(tally.rows), tally.first_difference));
  }

  void conclude() const {
    if (failures_ > 0) fail("{} of {} checks failed: reuse changed the logits", failures_, checks_);
    print(text("all {} checks passed: every row has the bits of the cold run\n", checks_));
  }

 private:
  int32_t length() const { return static_cast<int32_t>(cold_.tokens.size()); }

  const LoadedModel& model_;
  /// For the checks. The cold run streams nothing, and keeps as many experts as it can.
  ExecutorOptions placement_;
  ColdRun cold_;
  int32_t checks_ = 0;
  int32_t failures_ = 0;
};

void check_images_and_adapters(Verifier& verifier, const LoadedModel& model) {
  const int32_t vocabulary = model.program.geometry().vocabulary;
  const std::vector<float> plain = verifier.last_logits();
  const auto check_with = [&](const char* what, ColdRun cold) {
    verifier.begin_with(what, std::move(cold), plain);
    verifier.check(text("{}: cuts", what), [](Probe& probe) { checks::splits(probe, ""); });
    verifier.check(text("{}: token by token", what), checks::decoding);
    verifier.check(text("{}: batch neighbours", what), checks::neighbours);
  };
  if (const Program* tower = model.program.tower())
    check_with("images", checks::sequence_with_images(*tower, vocabulary));
  if (!model.adapters || model.adapters->names().empty()) return;
  ColdRun adapted = checks::short_sequence(vocabulary);
  adapted.adapter = model.adapters->find(model.adapters->names().front());
  check_with("an adapter", std::move(adapted));
}

}  // namespace

int execute(const VerifyCommand& command) {
  const std::unique_ptr<const LoadedModel> loaded =
      load_model(find_model(command.engine, {.config = true, .weights = true}, {kCompiler}),
                 command.engine, kCompiler);
  const LoadedModel& model = *loaded;
  const Geometry& geometry = model.program.geometry();
  ColdRun short_sequence = checks::short_sequence(geometry.vocabulary);
  if (std::ssize(short_sequence.tokens) > geometry.max_positions) {
    fail("the checks need {} positions; the model supports {}",
         grouped(std::ssize(short_sequence.tokens)), grouped(geometry.max_positions));
  }
  print(model.description() + '\n');

  Verifier verifier(model, command.engine.executor());
  verifier.begin(std::move(short_sequence));
  verifier.check("prefixes x continuations",
                 [&](Probe& probe) { checks::splits(probe, command.break_handoff); });
  verifier.check("checkpoints stored in passing", checks::checkpoints);
  verifier.check("token by token", checks::decoding);
  std::vector step_rows = {1, 7, 16, 63, 64, 100, 513};
  if (command.engine.step_rows != 0) step_rows.push_back(command.engine.step_rows);
  for (const int32_t rows : step_rows) {
    verifier.check(
        text("--step-rows {}", rows), [&](Probe& probe) { checks::in_steps_of(probe, rows); },
        rows);
  }
  verifier.check("batch neighbours", checks::neighbours);
  if (model.device->kind() == DeviceKind::kCpu) {
    verifier.check("thread counts", [&](Probe& probe) {
      checks::thread_counts(probe, command.engine.device.threads);
    });
  }
  verifier.check("eager against graph launch", checks::eager_launches);
  verifier.check("children in the parent's step", checks::children);
  verifier.check("stepping back 1 to 8 tokens", checks::stepping_back);
  if (command.engine.spec > 1)
    verifier.report(text("--spec {}", command.engine.spec), check_drafts(model, command.engine));
  check_images_and_adapters(verifier, model);

  if (const int32_t budget = budget_of(model.program);
      budget > 0 && budget + checks::kAroundBudget <= geometry.max_positions) {
    verifier.begin(checks::sequence_past(budget, geometry.vocabulary));
    verifier.check("across the indexer's budget",
                   [&](Probe& probe) { checks::across(probe, budget); });
  }

  ColdRun long_sequence = checks::long_sequence(geometry.vocabulary);
  if (std::ssize(long_sequence.tokens) <= geometry.max_positions) {
    verifier.begin(std::move(long_sequence));
    verifier.check("past 4,096 tokens", checks::past_4096);
  } else {
    print(
        text("skip  past 4,096 tokens: the model supports {}\n", grouped(geometry.max_positions)));
  }
  verifier.conclude();
  return 0;
}

}  // namespace reprise
