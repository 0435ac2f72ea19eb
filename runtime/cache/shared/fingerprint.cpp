#include "runtime/cache/shared/fingerprint.h"

#include "kernels/support/format.h"
#include "kernels/support/random.h"

namespace reprise::shared {

// It passes a chunk's end in a prefill, and then decodes, so that both forms of each kernel run.
std::string arithmetic_fingerprint(Executor& executor) {
  std::vector<TokenId> tokens(std::min(kChunkRows + 8, executor.context()));
  for (size_t i = 0; i < tokens.size(); ++i)
    tokens[i] = static_cast<TokenId>(random_bits(1, i) % executor.geometry().vocabulary);
  const auto last = static_cast<int32_t>(tokens.size()) - 1;
  uint64_t hash = 0;
  for (Prefix slot; slot.length <= last;) {
    const int32_t rows = std::clamp(last - slot.length, 1, executor.limits().rows);
    const Run run{.parent = slot.length > 0 ? &slot : nullptr,
                  .tokens = std::span(tokens).subspan(slot.length, rows),
                  .slot = &slot,
                  .reads = {{.position = slot.length + rows - 1}}};
    hash = executor.step({&run, 1}).reads[0].hash;
  }
  return text("{:016x}", hash);
}

}  // namespace reprise::shared
