#include "kernels/stream_pages/stream_pages.h"

#include "kernels/device/shared_checks.h"

namespace reprise {

void validate(const StreamPagesArgs& args) {
  const Contract check = step_contract("stream_pages", args.step);
  check.state("pages", args.pages.blocks.base);
  check.multiple("bytes", args.bytes, kVectorBytes);
}

}  // namespace reprise
