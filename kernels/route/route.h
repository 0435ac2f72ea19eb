#pragma once

#include "kernels/device/kernel.h"
#include "kernels/support/rows.h"

namespace reprise {

inline constexpr int32_t kMaxExperts = 4096;
/// For one row.
inline constexpr int32_t kMaxUsedExperts = 32;

/// Picks each row's experts: those with the greatest logits, in falling order. Of equal logits the
/// lower index goes first. Their shares are a softmax in fp32. The rows may have any alignment.
struct RouteArgs {
  RowCount rows;
  Rows<const float> logits;
  /// Whether the softmax is over the chosen experts alone, so that their shares add up to 1.
  bool normalises = true;
  /// Whole numbers. It is as wide as `shares`.
  Rows<float> experts;
  Rows<float> shares;
};

REPRISE_KERNEL(RouteArgs, "route");

/// Orders the experts of a row: the greater rank is chosen first. No two are equal, even among
/// NaNs.
REPRISE_ANYWHERE inline uint64_t rank_of(float logit, int32_t expert) {
  // The addition makes −0 equal to 0.
  const auto bits = __builtin_bit_cast(uint32_t, logit + 0.0F);
  return uint64_t{bits >> 31 != 0 ? ~bits : bits | 1U << 31} << 32 | (kMaxExperts - expert);
}

REPRISE_ANYWHERE inline int32_t expert_of(uint64_t rank) {
  return kMaxExperts - static_cast<int32_t>(rank & UINT32_MAX);
}

}  // namespace reprise
