#include "kernels/residual_streams/residual_streams.h"

#include "kernels/support/contract.h"

namespace reprise {
namespace {

template <typename Narrow, typename Wide>
RowsLayout layout_of(const EitherRows<Narrow, Wide>& rows) {
  return rows.bf16 ? RowsLayout(rows.bf16) : RowsLayout(rows.fp32);
}

}  // namespace

void validate(const StreamNormArgs& args) {
  const Contract check("stream_norm", args.rows);
  check.within("streams", args.streams, 1, kMaxStreams);
  check.multiple("y.width", args.y.width, int64_t{8} * args.streams);
  const int32_t width = args.stream_width();
  check.within("the width of a stream", width, 1, kMaxStreamWidth);
  const RowsLayout x = layout_of(args.x);
  check.rows("x", x, x.width == width ? width : args.y.width);
  if (args.addend) check.rows("addend", args.addend, width);
  if (args.gates) check.unaligned_rows("gates", args.gates, args.streams);
  if (args.gates && !args.addend) check.refuse("it has gates, and no addend");
  check.address("weight", args.weight);
  check.finite("weight_offset", args.weight_offset);
  check.not_negative("epsilon", args.epsilon);
  check.rows("y", args.y, args.y.width);
  check.apart("y", args.y, "x", x);
  check.apart("y", args.y, "addend", args.addend);
  if (!args.sum) return;
  const RowsLayout sum = layout_of(args.sum);
  check.rows("sum", sum, args.y.width);
  check.apart("sum", sum, "y", args.y);
  check.apart("sum", sum, "addend", args.addend);
  if (sum.data != x.data || sum.pitch != x.pitch || sum.width != x.width ||
      sum.element_bytes != x.element_bytes)
    check.apart("sum", sum, "x", x);
}

void validate(const ScaledSiluArgs& args) {
  const Contract check("scaled_silu", args.rows);
  check.finite("factor", args.factor);
  check.multiple("x.width", args.x.width, 8);
  check.rows("x", args.x, args.x.width);
  check.rows("y", args.y, args.x.width);
  check.apart("y", args.y, "x", args.x);
}

void validate(const MixStreamsArgs& args) {
  const Contract check("mix_streams", args.rows);
  check.multiple("y.width", args.y.width, 8);
  check.within("y.width", args.y.width, 1, kMaxStreamWidth);
  check.multiple("x.width", args.x.width, args.y.width);
  check.rows("x", args.x, args.x.width);
  check.rows("logits", args.logits, args.x.width);
  check.rows("y", args.y, args.y.width);
  check.apart("y", args.y, "x", args.x);
  check.apart("y", args.y, "logits", args.logits);
}

}  // namespace reprise
