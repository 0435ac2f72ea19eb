#include <array>
#include <cmath>

#include "kernels/device/cpu/cpu.h"
#include "kernels/device/cpu/floats.h"
#include "kernels/heads/rotation_cpu.h"
#include "kernels/kv/coding_cpu.h"
#include "kernels/rope_append/rope_append.h"

namespace reprise::cpu {

void run(Cpu& cpu, const RopeAppendArgs& args) {
  const Section<StepRow>& rows = args.step.table->rows;
  const AttentionShape& shape = args.shape;
  const int32_t size = shape.head_size;
  cpu.for_each_row(rows.count, [&](int32_t row) {
    const Rotation rotation(args, rows[row].position, rows[row].shift);
    std::array<float, kMaxHeadSize> storage;
    const std::span head = std::span(storage).first(size);
    const auto turn = [&](const Bf16* from, const float* norm) {
      widen(from, head);
      if (norm != nullptr) {
        normalise(head, norm, args.weight_offset, args.epsilon);
        round_off(head);
      }
      rotation.turn(head);
    };
    for (int32_t column = 0; column < shape.query_width(); column += size) {
      turn(args.q[row] + column, args.q_norm);
      if (is_rotated(shape.kv.keys)) rotate(head);
      narrow(head, args.rotated_q[row] + column);
    }
    const BlockId page = rows[row].page;
    const int32_t cell = rows[row].position % kPageRows;
    const auto store = [&](int32_t index, bool values) {
      if (!shape.kv.is_plain())
        return encode_row(head, {args.pages.at<std::byte>(page), shape, index, values}, cell);
      narrow(head, args.pages.at<Bf16>(page) +
                       (values ? shape.values_at(index) : shape.keys_at(index)) + cell * size);
    };
    for (int32_t index = 0; index < shape.kv_heads; ++index) {
      turn(args.k[row] + index * size, args.k_norm);
      store(index, false);
      widen(args.v[row] + index * size, head);
      store(index, true);
    }
  });
}

void run(Cpu& cpu, const KvAppendArgs& args) { run(cpu, args.as_fused()); }

}  // namespace reprise::cpu
