#include <cmath>

#include "kernels/step/step_plan.h"
#include "kernels/support/format.h"

namespace reprise {
namespace {

void check_count(const char* what, size_t count, int64_t limit) {
  if (static_cast<int64_t>(count) > limit) {
    fail("the step has {} {}; the limit is {}", grouped(count), what, grouped(limit));
  }
}

[[noreturn]] void fail_range(const char* what, int64_t first, int64_t count, size_t size) {
  fail("{} [{}, {}) lie outside [0, {})", what, first, first + count, size);
}

[[noreturn]] void fail_token(TokenId token, int32_t vocabulary) {
  fail("token id {} is out of range; the vocabulary has {} entries", token, grouped(vocabulary));
}

// These two run for every row, so their messages are kept out of them.
inline void check_range(const char* what, int64_t first, int64_t count, size_t size) {
  if (first < 0 || count < 0 || first + count > static_cast<int64_t>(size))
    fail_range(what, first, count, size);
}

inline void check_token(TokenId token, int32_t vocabulary) {
  if (token < 0 || token >= vocabulary) fail_token(token, vocabulary);
}

void check_chunk(const StepPlan& plan, const ScanChunk& chunk, int32_t position, bool is_last) {
  check_range("a chunk's rows", 0, chunk.count, kChunkRows);
  check_range("a chunk's inherited rows", 0, chunk.first_new, chunk.count);
  check_range("a chunk's solved rows", 0, chunk.solved_before, chunk.first_new);
  const bool folds = !is_last || chunk.state_store != kNoBlock || chunk.handoff != kNoBlock;
  if (folds && chunk.count != kChunkRows) {
    fail("misaligned state: a chunk of {} rows cannot be folded; that takes {}", chunk.count,
         kChunkRows);
  }
  for (int32_t i = 0; i < chunk.count; ++i) {
    const RowRef row = chunk.rows[i];
    if (row.is_absent() || (i >= chunk.first_new && !row.is_in_step()) ||
        (i > chunk.first_new && row.row() != chunk.rows[i - 1].row() + 1) ||
        (i < chunk.solved_before && (row.is_in_step() || chunk.solved[i] == kNoBlock))) {
      fail("the chunk at position {} has no valid source for its row {}", position, i);
    }
    if (!row.is_in_step()) continue;
    check_range("a chunk's step rows", row.row(), 1, plan.rows.size());
    if (plan.rows[row.row()].position != position + i) {
      fail("misaligned state: the token at position {} would be scanned at position {}",
           plan.rows[row.row()].position, position + i);
    }
  }
}

void check_chains(const StepPlan& plan) {
  int32_t next_chunk = 0;
  for (const ScanChain& chain : plan.chains) {
    if (chain.position % kChunkRows != 0) {
      fail("misaligned state: position {} is not a multiple of {}", chain.position, kChunkRows);
    }
    if (chain.first_chunk != next_chunk) {
      fail("a chain starts at chunk {}; the next free one is {}", chain.first_chunk, next_chunk);
    }
    check_range("a chain's chunks", chain.first_chunk, chain.chunk_count, plan.chunks.size());
    if (chain.after_chunk >= chain.first_chunk ||
        (chain.after_chunk >= 0 && plan.chunks[chain.after_chunk].handoff == kNoBlock)) {
      fail("a chain starts from chunk {}, which is no earlier hand-off", chain.after_chunk);
    }
    for (int32_t i = 0; i < chain.chunk_count; ++i) {
      check_chunk(plan, plan.chunks[next_chunk++], chain.position + i * kChunkRows,
                  i + 1 == chain.chunk_count);
    }
  }
}

void check_attention(const StepPlan& plan) {
  int64_t queries = 0;
  for (const AttentionRun& run : plan.runs) {
    if (run.queries > run.keys) {
      fail("attention has more queries than keys: {} against {}", run.queries, run.keys);
    }
    check_range("a run's rows", run.first_row, run.queries, plan.rows.size());
    check_range("a run's pages", run.first_page, divide_up(run.keys, kPageRows), plan.pages.size());
    queries += run.queries;
  }
  check_range("the runs' rows", 0, queries, plan.rows.size());
  for (const KvSplice& splice : plan.splices) {
    check_range("a splice's rows", splice.first_row, splice.rows, kPageRows);
  }
}

void check_sampling(const Sampling& sampling) {
  const auto check = [](const char* name, float value, bool holds, const char* rule) {
    if (!holds || !std::isfinite(value)) fail("{} is {}; it must be {}", name, value, rule);
  };
  check("temperature", sampling.temperature, sampling.temperature >= 0, "0 or more");
  check("top_k", static_cast<float>(sampling.top_k), sampling.top_k >= 0, "0 or more");
  check("top_p", sampling.top_p, sampling.top_p >= 0 && sampling.top_p <= 1, "from 0 to 1");
  check("min_p", sampling.min_p, sampling.min_p >= 0 && sampling.min_p <= 1, "from 0 to 1");
  check("repetition_penalty", sampling.repetition_penalty, sampling.repetition_penalty > 0,
        "above 0");
  check("presence_penalty", sampling.presence_penalty, true, "finite");
  check("frequency_penalty", sampling.frequency_penalty, true, "finite");
}

void check_outputs(const StepPlan& plan, int32_t vocabulary) {
  for (const StepOutput& output : plan.outputs) {
    check_sampling(output.sampling);
    check_range("an output's rows", output.row, 1, plan.rows.size());
    check_range("top_logprobs", 0, output.top_logprobs, kMaxTopLogprobs);
    check_range("an output's drafts", 0, output.drafts,
                std::min<int64_t>(output.row, &output - plan.outputs.data()));
    const int32_t uncounted = plan.rows[output.row].drawn_by >= 0 ? 1 : output.drafts;
    check_range("an output's seen tokens", output.first_seen,
                output.seen_count + (output.sampling.has_penalty() ? uncounted : 0),
                plan.seen.size());
    check_range("an output's targets", output.first_target, output.target_count,
                plan.targets.size());
  }
  for (const SeenToken& seen : plan.seen) check_token(seen.token, vocabulary);
  for (const TokenId target : plan.targets) check_token(target, vocabulary);
}

}  // namespace

void validate(const StepPlan& plan, const StepLimits& limits, int32_t vocabulary) {
  check_count("rows", plan.rows.size(), limits.rows);
  check_count("earlier rows", plan.earlier.size(), int64_t{limits.rows} * limits.window);
  check_count("runs", plan.chains.size(), limits.runs);
  // A run with drafts may be cut into several.
  check_count("runs of attention", plan.runs.size(), int64_t{limits.runs} * kRowChainRows);
  check_count("tiles of adapters", plan.adapter_tiles.size(),
              most_adapter_tiles(limits.rows, limits.runs));
  check_count("chunks", plan.chunks.size(), limits.chunks);
  check_count("pages", plan.pages.size(), limits.pages);
  check_count("splices", plan.splices.size(), int64_t{limits.runs} * kPageRows);
  check_count("outputs", plan.outputs.size(), limits.rows);
  check_count("streamed pages", plan.streamed.size(), limits.streamed);
  check_count("penalised tokens", plan.seen.size(), limits.seen);
  check_count("target tokens", plan.targets.size(), limits.targets);
  for (const StepRow& row : plan.rows) check_token(row.token, vocabulary);
  check_chains(plan);
  check_attention(plan);
  check_outputs(plan, vocabulary);
}

}  // namespace reprise
