#include "kernels/device/cpu/cpu.h"
#include "kernels/device/cpu/floats.h"
#include "kernels/heads/heads.h"
#include "kernels/heads/rotation_cpu.h"
#include "kernels/kv/coding_cpu.h"

namespace reprise::cpu {
namespace {

template <typename Map>
void map_heads(const Heads& heads, int32_t row, const Map& map) {
  std::array<float, kMaxHeadSize> storage;
  const std::span head = std::span(storage).first(heads.size);
  for (int32_t column = 0; column < heads.x.width; column += heads.size) {
    widen(heads.x[row] + column, head);
    map(head);
    narrow(head, heads.y[row] + column);
  }
}

}  // namespace

void run(Cpu& cpu, const HeadNormArgs& args) {
  cpu.for_each_row(*args.rows.live, [&](int32_t row) {
    map_heads(args.heads, row, [&](std::span<float> head) {
      normalise(head, args.weight, args.weight_offset, args.epsilon);
    });
  });
}

void run(Cpu& cpu, const RopeArgs& args) {
  const Section<StepRow>& rows = args.step.table->rows;
  cpu.for_each_row(rows.count, [&](int32_t row) {
    const Rotation rotation(args, rows[row].position, rows[row].shift);
    map_heads(args.heads, row, [&](std::span<float> head) { rotation.turn(head); });
  });
}

void run(Cpu& cpu, const HadamardArgs& args) {
  cpu.for_each_row(*args.rows.live, [&](int32_t row) { map_heads(args.heads, row, rotate); });
}

}  // namespace reprise::cpu
