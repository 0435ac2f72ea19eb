// A CPU gains nothing by it. This form lets the cache's books be tested without a GPU.

#include "kernels/device/cpu/cpu.h"
#include "kernels/fetch_picked/fetch_picked.h"

namespace reprise::cpu {
namespace {

void bring(const FetchPickedArgs& args, const StreamedPage& page, int32_t first_row) {
  using enum LineCache::Claim::Outcome;
  const LineCache::Claim claim = args.cache.claim(page.version, first_row, args.step.table->epoch,
                                                  [](uint64_t* tag, uint64_t, uint64_t wanted) {
                                                    *tag = wanted;
                                                    return true;
                                                  });
  if (claim.outcome == kShared) return;
  std::byte* line = args.cache.lines + claim.line * args.line_bytes();
  const auto copy = [&](int64_t offset, size_t bytes) {
    const std::byte* from = claim.outcome == kHit ? line : page.host + args.offset + offset;
    std::copy_n(from, bytes, args.pages.at<std::byte>(page.place) + offset);
    if (claim.outcome == kMiss) std::copy_n(from, bytes, line);
    line += bytes;
  };
  for (int32_t i = 0; i < args.vectors(); ++i) copy(args.vector_offset(i, first_row), kVectorBytes);
  for (int32_t i = 0; i < args.scales(); ++i)
    copy(args.scale_offset(i, first_row), sizeof(uint16_t));
}

}  // namespace

void run(Cpu&, const FetchPickedArgs& args) {
  for (int32_t row = 0; row < args.step.table->rows.count; ++row) {
    for (int32_t index = 0; index < args.needs_of_row(); ++index) {
      if (const auto [page, first_row] = args.need(row, index); page != nullptr)
        bring(args, *page, first_row);
    }
  }
}

}  // namespace reprise::cpu
