#include "kernels/route/route.h"

#include <algorithm>

#include "kernels/support/contract.h"

namespace reprise {

void validate(const RouteArgs& args) {
  const Contract check("route", args.rows);
  check.within("logits.width", args.logits.width, 1, kMaxExperts);
  check.within("experts.width", args.experts.width, 1,
               std::min(args.logits.width, kMaxUsedExperts));
  check.unaligned_rows("logits", args.logits, args.logits.width);
  check.unaligned_rows("experts", args.experts, args.experts.width);
  check.unaligned_rows("shares", args.shares, args.experts.width);
  check.apart("experts", args.experts, "logits", args.logits);
  check.apart("shares", args.shares, "logits", args.logits);
  check.apart("shares", args.shares, "experts", args.experts);
}

}  // namespace reprise
