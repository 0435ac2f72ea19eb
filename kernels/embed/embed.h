#pragma once

#include "kernels/device/kernel.h"
#include "kernels/linear/matrix.h"
#include "kernels/readout/readout.h"
#include "kernels/step/step_table.h"

namespace reprise {

/// `results` are those of the step before. Where its draw failed any token will do, since nobody
/// reads what follows.
REPRISE_ANYWHERE inline TokenId token_in(const StepRow& row, const OutputResult* results) {
  const TokenId token = row.drawn_by < 0 ? row.token : results[row.drawn_by].sampled.token;
  return token == kNoToken ? 0 : token;
}

/// Each row of y is the table's row for its token, or the row's own `embedding`. The table is
/// ungated.
struct EmbedArgs {
  Step step;
  Matrix table;
  Rows<float> y;
  /// Of the step before. Only rows with `drawn_by` need them.
  const OutputResult* results = nullptr;

  REPRISE_ANYWHERE TokenId token_of(const StepRow& row) const { return token_in(row, results); }
};

REPRISE_KERNEL(EmbedArgs, "embed");

}  // namespace reprise
