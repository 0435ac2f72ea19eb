#include "runtime/cache/shared/fingerprint.h"

#include <cmath>

#include "kernels/support/format.h"
#include "kernels/support/random.h"
#include "runtime/support/hash.h"

namespace reprise::shared {
namespace {

// It passes a chunk's end in a prefill, and then decodes, so that both forms of each kernel run.
uint64_t hash_of_logits(Executor& executor) {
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
  return hash;
}

// A short prompt meets few arguments, and none of the angles of late positions.
uint64_t hash_of_c_library() {
  constexpr size_t kArguments = 1 << 14;
  std::vector<float> results;
  for (size_t i = 0; i < kArguments; ++i) {
    const float x = UniformStream{1, -16, 16}.at(i);
    const float angle = std::exp(x);
    results.insert(results.end(), {angle, std::sin(angle), std::cos(angle), std::log(angle)});
  }
  return hash_bytes(std::as_bytes(std::span(results)));
}

}  // namespace

std::string arithmetic_fingerprint(Executor& executor, DeviceKind kind) {
  return text("{:016x}",
              hash_of_logits(executor) ^ (kind == DeviceKind::kCpu ? hash_of_c_library() : 0));
}

}  // namespace reprise::shared
