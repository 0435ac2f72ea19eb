#pragma once

#include "kernels/step/step_table.h"

namespace reprise {

inline constexpr TokenId kNoToken = -1;

struct TokenLogprob {
  TokenId token;
  float logprob;
};

/// Log-probabilities are the model's own, before temperature and penalties.
struct OutputResult {
  /// The sum of `logit_hash` over the row.
  uint64_t hash;
  /// Its token is kNoToken if a logit is not finite; then only `hash` has a meaning, and
  /// the row's targets are NaN.
  TokenLogprob sampled;
  /// The first min(top_logprobs, vocabulary) are set: most likely first, lowest id among equals.
  TokenLogprob top[kMaxTopLogprobs];
};

/// Reduces the logits of the current slice, which it leaves unchanged, to results.
/// `step.bucket` bounds the slice. sampling_math.h has the arithmetic that every form shares.
struct ReadoutArgs {
  Step step;
  /// Row i belongs to output slice_first + i.
  Rows<const float> logits;
  /// See Device::workspace_bytes.
  std::byte* workspace = nullptr;
  /// Indexed like the table's outputs and its targets.
  OutputResult* results = nullptr;
  float* target_logprobs = nullptr;
};

/// Moves the table's slice on to the next `slice` outputs, or as many as are left.
struct NextSliceArgs {
  StepTable* table = nullptr;
  int32_t slice = 0;
};

REPRISE_ANYWHERE inline void advance_slice(StepTable& table, int32_t slice) {
  table.slice_first += table.slice_count;
  const int32_t left = table.outputs.count - table.slice_first;
  table.slice_count = left < slice ? left : slice;
}

void validate(const ReadoutArgs& args);
void validate(const NextSliceArgs& args);

}  // namespace reprise
