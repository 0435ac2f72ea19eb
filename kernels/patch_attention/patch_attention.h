#pragma once

#include "kernels/patches/patches.h"

namespace reprise {

/// Attention without a mask among the patches of one image, with scores scaled by head_size^-1/2.
struct PatchAttentionArgs {
  RowCount rows;
  PatchGrid grid;
  /// A multiple of 8, up to kMaxPatchHeadSize.
  int32_t head_size = 0;
  /// A row has the heads of all queries, all keys and all values.
  Rows<const Bf16> x;
  Rows<Bf16> y;

  REPRISE_ANYWHERE const Bf16* query(int32_t row, int32_t head) const {
    return x[row] + head * head_size;
  }
  REPRISE_ANYWHERE const Bf16* key(int32_t row, int32_t head) const {
    return query(row, head) + y.width;
  }
  REPRISE_ANYWHERE const Bf16* value(int32_t row, int32_t head) const {
    return key(row, head) + y.width;
  }
};

REPRISE_KERNEL(PatchAttentionArgs, "patch_attention");

}  // namespace reprise
