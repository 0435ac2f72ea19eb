#include "kernels/device/cpu/cpu.h"
#include "kernels/row_copy/row_copy.h"

namespace reprise::cpu {

void run(Cpu& cpu, const GatherArgs& args) {
  const StepTable& table = *args.step.table;
  cpu.for_each_row(table.slice_count, [&](int32_t row) {
    std::copy_n(args.from[table.outputs[table.slice_first + row].row], args.to.width, args.to[row]);
  });
}

void run(Cpu& cpu, const SpliceArgs& args) {
  const Section<KvSplice>& splices = args.step.table->splices;
  cpu.for_each_row(splices.count, [&](int32_t index) {
    const KvSplice& splice = splices[index];
    for (int64_t strip = 0; strip < args.strips.count; ++strip) {
      const int64_t offset = args.offset_of(splice, strip);
      std::copy_n(args.pages.at<std::byte>(splice.from) + offset, args.bytes_of(splice),
                  args.pages.at<std::byte>(splice.to) + offset);
    }
    for (int32_t strip = 0; strip < args.strips.scale_count; ++strip) {
      const int32_t offset = strip * kPageRows + splice.first_row;
      std::copy_n(args.scales_of(splice.from) + offset, splice.rows,
                  args.scales_of(splice.to) + offset);
    }
  });
}

}  // namespace reprise::cpu
