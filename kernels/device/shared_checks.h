#pragma once

// The checks on arguments that several operations take.

#include "kernels/attention/attention_shape.h"
#include "kernels/block_index/key_blocks.h"
#include "kernels/gdn_scan/gdn_shape.h"
#include "kernels/linear/matrix.h"
#include "kernels/step/step_table.h"
#include "kernels/support/contract.h"

namespace reprise {

/// Checks the step of an operation that reads the table, and gives the checker for the rest.
Contract step_contract(std::string_view operation, const Step& step);

void check_shape(const Contract& check, const AttentionShape& shape);
void check_shape(const Contract& check, const GdnShape& shape);
void check_key_blocks(const Contract& check, KeyBlocks blocks);
void check_strips(const Contract& check, const PageStrips& strips);
void check_matrix(const Contract& check, const Matrix& matrix);

}  // namespace reprise
