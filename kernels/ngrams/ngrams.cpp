#include "kernels/ngrams/ngrams.h"

#include "kernels/device/shared_checks.h"
#include "kernels/residual_streams/residual_streams.h"

namespace reprise {

void validate(const NgramEmbedArgs& args) {
  const Contract check = step_contract("ngram_embed", args.step);
  const NgramHash& hash = args.hash;
  check.within("hash.length", hash.length, 2, kMaxNgram);
  check.within("hash.heads_each", hash.heads_each, 1, kMaxNgramHeads / (hash.length - 1));
  check.within("step.limits.window", args.step.limits.window, hash.length - 1, kMaxWindow);
  check.address("table", args.table, alignof(TableReader));
  check.within("table.capacity", args.table->capacity, int64_t{args.step.bucket} * hash.heads(),
               INT32_MAX);
  for (int32_t head = 0; head < hash.heads(); ++head) {
    check.within("the size of a head", hash.sizes[head], 1,
                 int64_t{args.table->table_rows} - hash.offsets[head]);
  }
  check.state("kept_tokens", args.kept_tokens.base);
  check.multiple("y.width", args.y.width, 8);
  check.rows("y", args.y, int64_t{hash.heads()} * args.table->columns);
}

void validate(const NgramGateArgs& args) {
  const Contract check("ngram_gate", args.rows);
  check.multiple("value.width", args.value.width, 8);
  check.within("value.width", args.value.width, 1, kMaxStreamWidth);
  check.multiple("y.width", args.y.width, args.value.width);
  check.rows("value", args.value, args.value.width);
  check.rows("key", args.key, args.y.width);
  check.rows("query", args.query, args.y.width);
  check.rows("y", args.y, args.y.width);
  check.apart("y", args.y, "value", args.value);
}

void validate(const NgramConvArgs& args) {
  const Contract check = step_contract("ngram_conv", args.step);
  check.within("taps", args.taps, 2, kMaxWindow);
  check.within("dilation", args.dilation, 1, kMaxWindow);
  check.within("step.limits.window", args.step.limits.window, args.window(), kMaxWindow);
  check.multiple("y.width", args.y.width, 16);
  check.rows("x", args.x, args.y.width);
  check.rows("gated", args.gated, args.y.width);
  check.rows("streams", args.streams, args.y.width);
  check.address("weight", args.weight);
  check.state("kept_rows", args.kept_rows.base);
  check.rows("y", args.y, args.y.width);
  check.apart("y", args.y, "x", args.x);
}

}  // namespace reprise
