#include "tools/verify/checks.h"

#include <array>

#include "kernels/support/format.h"
#include "tools/seeded_images.h"
#include "tools/seeded_tokens.h"

namespace reprise::checks {
namespace {

constexpr std::array kPrefixes = {1, 2, 3, 31, 63, 64, 65, 127, 128, 129, 1000, 1024};
constexpr std::array kContinuations = {1, 2, 64, 65, 200};
constexpr int32_t kShortLength = kPrefixes.back() + kContinuations.back();
constexpr int32_t kLongLength = 4200;
constexpr int32_t kLongCompared = 4080;

void mark(ColdRun& cold, int32_t start, int32_t end) {
  for (int32_t position = start; position < end; ++position) cold.logits[position];
}

Run after(const Prefix& parent, Run run) {
  run.parent = &parent;
  return run;
}

Run child_of(int32_t parent, Run run) {
  run.parent_run = parent;
  return run;
}

Prefix read_prefix(Probe& probe, const Run& run) {
  Prefix slot;
  probe.step({Probe::onto(slot, Probe::quiet(run))});
  return slot;
}

void decode_to(Probe& probe, Prefix& slot, int32_t end, bool eager = false) {
  while (slot.length < end) {
    probe.step({Probe::onto(slot, probe.own(slot.length, slot.length + 1))}, eager);
  }
}

void break_handoff(Probe& probe, std::string_view part, Prefix& prefix) {
  if (!probe.geometry().state.has(part == "kv"     ? BlockKind::kPage
                                  : part == "conv" ? BlockKind::kWindowRow
                                                   : BlockKind::kState)) {
    fail("--break-handoff is {}; this model hands over no such part", part);
  }
  const Prefix wrong = read_prefix(probe, probe.other(0, prefix.length));
  if (part == "state") prefix.state = wrong.state;
  if (part == "chunk") prefix.open_rows = wrong.open_rows;
  if (part == "conv") prefix.window_rows = wrong.window_rows;
  if (part == "kv") prefix.pages.back() = wrong.pages.back();
}

void continue_every_way(Probe& probe, const Prefix& prefix) {
  for (const int32_t count : kContinuations) {
    probe.step({after(prefix, probe.own(prefix.length, prefix.length + count))});
  }
}

void read_and_decode(Probe& probe, bool eager) {
  Prefix slot;
  for (const int32_t end : {50, 120})
    probe.step({Probe::onto(slot, probe.own(slot.length, end))}, eager);
  decode_to(probe, slot, 132, eager);
}

}  // namespace

ColdRun short_sequence(int32_t vocabulary) {
  ColdRun cold{seeded_tokens(0, kShortLength, vocabulary)};
  mark(cold, 0, 1);
  for (const int32_t prefix : kPrefixes) mark(cold, prefix, prefix + kContinuations.back());
  return cold;
}

ColdRun sequence_with_images(const Program& tower, int32_t vocabulary) {
  ColdRun cold = short_sequence(vocabulary);
  const int32_t side = tower_shape_of(tower).token_side;
  const ImageReader reader({side, /*least_pixels=*/1, INT32_MAX}, "", {});
  // They start at a cut, end at one, and have some inside.
  for (const auto& [start, rows, columns] : {std::array{3, 6, 10}, {65, 9, 5}, {120, 7, 11}})
    cold.images.push_back(
        {start, reader.read(seeded_bitmap(start, {columns * side, rows * side}), "")});
  return cold;
}

ColdRun long_sequence(int32_t vocabulary) {
  ColdRun cold{seeded_tokens(0, kLongLength, vocabulary)};
  mark(cold, kLongCompared, kLongLength);
  return cold;
}

void splits(Probe& probe, std::string_view broken) {
  for (const int32_t length : kPrefixes) {
    Prefix prefix = read_prefix(probe, probe.own(0, length));
    if (!broken.empty()) break_handoff(probe, broken, prefix);
    continue_every_way(probe, prefix);
  }
}

void checkpoints(Probe& probe) {
  std::array<Prefix, kPrefixes.size()> stored;
  Run run = Probe::quiet(probe.own(0, kPrefixes.back() + 9));
  for (size_t i = 0; i < stored.size(); ++i) run.checkpoints.push_back({kPrefixes[i], &stored[i]});
  probe.step({run});
  for (const Prefix& checkpoint : stored) continue_every_way(probe, checkpoint);
}

void decoding(Probe& probe) {
  Prefix slot;
  decode_to(probe, slot, 200);
  slot = read_prefix(probe, probe.own(0, 1000));
  decode_to(probe, slot, 1100);
}

void in_steps_of(Probe& probe, int32_t rows) {
  // Very short steps would take long to get there, and `decoding` has been.
  const int32_t end = rows < 16 ? 200 : kShortLength;
  for (Prefix slot; slot.length < end;) {
    probe.step({Probe::onto(slot, probe.own(slot.length, std::min(end, slot.length + rows)))});
  }
}

void neighbours(Probe& probe) {
  Prefix slot;
  std::array<Prefix, Probe::kRuns - 1> others;
  for (uint64_t step = 0; slot.length < 280; ++step) {
    const auto pick = [&](uint64_t what, uint64_t count) {
      return random_bits(step, what) % count;
    };
    // Some steps only decode, and the others mix prompts with decoding.
    const auto length = [&](uint64_t who) {
      return static_cast<int32_t>(step % 2 == 0 || pick(who, 2) == 0 ? 1 : 2 + pick(who, 45));
    };
    std::vector<Run> runs;
    for (size_t i = pick(100, others.size()); i < others.size(); ++i) {
      if (others[i].length > 1000) others[i] = {};
      runs.push_back(
          Probe::onto(others[i], probe.other(others[i].length, others[i].length + length(i))));
    }
    runs.insert(runs.begin() + pick(101, runs.size() + 1),
                Probe::onto(slot, probe.own(slot.length, slot.length + length(102))));
    probe.step(runs);
  }
}

void thread_counts(Probe& probe, int32_t usual) {
  for (const int32_t threads : {1, 2, 3, 7}) {
    probe.device().set_threads(threads);
    read_and_decode(probe, false);
  }
  probe.device().set_threads(usual);
}

void eager_launches(Probe& probe) { read_and_decode(probe, true); }

void children(Probe& probe) {
  for (const int32_t length : kPrefixes) {
    // The first child takes the parent's open page, so that the others need a splice.
    std::vector runs = {Probe::quiet(probe.own(0, length)),
                        child_of(0, probe.other(length, length + 5))};
    for (const int32_t count : kContinuations)
      runs.push_back(child_of(0, probe.own(length, length + count)));
    Prefix slot;
    runs.push_back(child_of(3, probe.other(length + 2, length + 70)));
    runs.push_back(child_of(3, probe.own(length + 2, length + 66)));
    runs.back().slot = &slot;
    probe.step(runs);
    decode_to(probe, slot, length + 68);
  }
}

void stepping_back(Probe& probe) {
  for (const int32_t line : {64, 128, 1024}) {
    const Prefix base = read_prefix(probe, probe.own(0, line - 20));
    for (int32_t back = 1; back <= 8; ++back) {
      for (const int32_t draft_rows : {back, 1}) {
        // The wrong tokens pass the grid line, or for one token just reach it.
        const int32_t kept = line - (back + 1) / 2;
        Prefix slot = base;
        probe.step({Probe::onto(slot, Probe::quiet(probe.own(slot.length, kept)))});
        while (slot.length < kept + back) {
          Run draft = Probe::onto(slot, probe.other(slot.length, slot.length + draft_rows));
          draft.provisional = slot.length + draft_rows - kept;
          probe.step({draft});
        }
        slot.step_back(kept);
        decode_to(probe, slot, kept + 1);
        probe.step({Probe::onto(slot, probe.own(kept + 1, kept + (draft_rows == 1 ? 8 : 30)))});
      }
    }
  }
}

void past_4096(Probe& probe) {
  Prefix slot = read_prefix(probe, probe.own(0, 1531));
  probe.step({Probe::onto(slot, probe.own(slot.length, kLongCompared + 5))});
  probe.step({after(slot, probe.own(slot.length, kLongLength))});
  decode_to(probe, slot, 4110);
}

ColdRun sequence_past(int32_t budget, int32_t vocabulary) {
  ColdRun cold{seeded_tokens(0, budget + kAroundBudget, vocabulary)};
  mark(cold, std::max(budget - kAroundBudget, 0), budget + kAroundBudget);
  return cold;
}

void across(Probe& probe, int32_t budget) {
  Prefix slot = read_prefix(probe, probe.own(0, std::max(budget - 5, 1)));
  while (slot.length < budget + 12) {
    const int32_t cut = slot.length;
    probe.step({after(slot, probe.own(cut, budget + kAroundBudget))});
    // Wrong tokens close a block, which a step back then opens again.
    Run draft = Probe::onto(slot, probe.other(cut, cut + 5));
    draft.provisional = 5;
    probe.step({draft});
    slot.step_back(cut);
    probe.step({after(slot, probe.own(cut, cut + 6))});
    decode_to(probe, slot, cut + 1);
  }
}

}  // namespace reprise::checks
