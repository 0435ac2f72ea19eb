#include <array>
#include <cmath>

#include "kernels/device/cpu/floats.h"
#include "kernels/device/cpu/forms.h"

namespace reprise::cpu {
namespace {

class Rotation {
 public:
  Rotation(const RopeAppendArgs& args, int32_t position) : args_(args) {
    for (int32_t i = 0; i < args.pairs; ++i) {
      const float angle = static_cast<float>(position) * args.frequencies[i];
      cosines_[i] = std::cos(angle) * args.rotation_scale;
      sines_[i] = std::sin(angle) * args.rotation_scale;
    }
  }

  void turn(const Bf16* from, const float* norm, Bf16* to) const {
    std::array<float, kMaxHeadSize> storage;
    const std::span head = std::span(storage).first(args_.shape.head_size);
    widen(from, head);
    if (norm != nullptr) {
      normalise(head, norm, args_.weight_offset, args_.epsilon);
      round_off(head);
    }
    for (int32_t i = 0; i < args_.pairs; ++i) {
      const float first = head[i];
      const float second = head[i + args_.pairs];
      head[i] = first * cosines_[i] - second * sines_[i];
      head[i + args_.pairs] = second * cosines_[i] + first * sines_[i];
    }
    narrow(head, to);
  }

 private:
  const RopeAppendArgs& args_;
  std::array<float, kMaxHeadSize / 2> cosines_;
  std::array<float, kMaxHeadSize / 2> sines_;
};

}  // namespace

void run(Cpu& cpu, const RopeAppendArgs& args) {
  const Section<StepRow>& rows = args.step.table->rows;
  const AttentionShape& shape = args.shape;
  const int32_t size = shape.head_size;
  cpu.for_each_row(rows.count, [&](int32_t row) {
    const Rotation rotation(args, rows[row].position);
    for (int32_t column = 0; column < shape.query_width(); column += size) {
      rotation.turn(args.q[row] + column, args.q_norm, args.rotated_q[row] + column);
    }
    Bf16* cell = args.pages.at<Bf16>(rows[row].kv_page) + rows[row].position % kPageRows * size;
    for (int32_t head = 0; head < shape.kv_heads; ++head) {
      rotation.turn(args.k[row] + head * size, args.k_norm, cell + shape.keys_at(head));
      std::copy_n(args.v[row] + head * size, size, cell + shape.values_at(head));
    }
  });
}

}  // namespace reprise::cpu
