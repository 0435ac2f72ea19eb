#pragma once

#include "kernels/linear/matrix.h"
#include "kernels/readout/readout.h"

namespace reprise {

/// Each row of y is the table's row for its token. The table is ungated.
struct EmbedArgs {
  Step step;
  Matrix table;
  Rows<float> y;
  /// Of the step before. Only rows with `drawn_by` need them.
  const OutputResult* results = nullptr;

  /// Where the draw failed any token will do, since nobody reads what follows.
  REPRISE_ANYWHERE TokenId token_of(const StepRow& row) const {
    const TokenId token = row.drawn_by < 0 ? row.token : results[row.drawn_by].sampled.token;
    return token == kNoToken ? 0 : token;
  }
};

void validate(const EmbedArgs& args);

}  // namespace reprise
