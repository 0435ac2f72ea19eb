// A CPU gains nothing by it. This form lets the books of streaming be tested without a GPU.

#include <span>

#include "kernels/device/cpu/cpu.h"
#include "kernels/stream_pages/stream_pages.h"

namespace reprise::cpu {

void run(Cpu&, const StreamPagesArgs& args) {
  for (const StreamedPage& page : std::span(args.step.table->streamed.begin(), args.count())) {
    std::byte* place = args.pages.at<std::byte>(page.place);
    if (args.phase == StreamPagesArgs::Phase::kStore) {
      std::copy_n(place, args.bytes, page.host + args.offset);
    } else if (page.is_read) {
      std::copy_n(page.host + args.offset, args.bytes, place);
    }
  }
}

}  // namespace reprise::cpu
