#include <cstring>

#include "runtime/executor/executor.h"
#include "runtime/program/program_generated.h"
#include "tests/support/refusal.h"
#include "tests/support/small_model.h"

namespace reprise {
namespace {

std::vector<uint8_t> without_checksum(const Program& program) {
  return {program.bytes().begin(), program.bytes().end() - sizeof(uint64_t)};
}

TEST(Programs, RefuseANewerFormat) {
  std::vector<uint8_t> bytes = without_checksum(compile_small_model());
  const auto* table = flatbuffers::GetRoot<flatbuffers::Table>(bytes.data());
  bytes[table->GetAddressOf(rpx::Program::VT_FORMAT_VERSION) - bytes.data()] = 2;
  EXPECT_REFUSED(Program(with_checksum(bytes), "new.rpx"), "new.rpx: the format version is 2");
}

// A checksum stops accidents only. Whatever else passes the verifier must be safe to run.
TEST(Programs, AreRefusedOrRunSafelyAfterAnyChange) {
  const std::vector<uint8_t> whole = without_checksum(compile_small_model());
  const std::unique_ptr<Device> device =
      open_device({.kind = DeviceKind::kCpu, .memory_limit = 64 << 20, .threads = 1});
  const std::vector<TokenId> tokens(70, 1);
  int32_t refused = 0;
  int32_t ran = 0;
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    std::vector<uint8_t> bytes = whole;
    const uint32_t values[] = {0, 1, 2, 8, 128, 256, 1U << 31, UINT32_MAX};
    const size_t place = random_bits(seed, 0) % (bytes.size() / 4) * 4;
    if (seed % 2 == 0) {
      std::memcpy(&bytes[place], &values[random_bits(seed, 1) % std::size(values)], 4);
    } else {
      bytes[place + random_bits(seed, 1) % 4] ^= 1 << random_bits(seed, 2) % 8;
    }
    try {
      const Program program(with_checksum(bytes), "changed.rpx");
      const DeviceWeights weights(*device, program, "");
      Executor executor(*device, program, weights, {.step_rows = 70, .context = 70});
      const reprise::Run run{.tokens = tokens, .reads = {{.position = 69}}};
      ran += static_cast<int32_t>(executor.step({&run, 1}).reads.size());
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
  EXPECT_GT(ran, 100);
}

}  // namespace
}  // namespace reprise
