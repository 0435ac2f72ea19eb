#pragma once

#include "kernels/linear/matrix.h"
#include "kernels/step/step_table.h"

namespace reprise {

/// Each row of y is the table's row for its token. The table is ungated.
struct EmbedArgs {
  Step step;
  Matrix table;
  Rows<float> y;
};

void validate(const EmbedArgs& args);

}  // namespace reprise
