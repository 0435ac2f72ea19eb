#include "kernels/draft/draft.h"

#include "kernels/device/shared_checks.h"

namespace reprise {

void validate(const ProposeArgs& args) {
  const Contract check = step_contract("propose", args.step);
  check.address("results", args.results, alignof(OutputResult));
  check.address("verified", args.verified);
}

void validate(const CountDraftsArgs& args) {
  Contract("count_drafts").address("table", args.table);
}

void validate(const AcceptArgs& args) {
  const Contract check("accept");
  check.address("table", args.table);
  check.address("results", args.results, alignof(OutputResult));
  check.address("accepted", args.accepted, alignof(int32_t));
}

}  // namespace reprise
