#include <cmath>
#include <cstring>
#include <set>

#include "compiler/compile.h"
#include "runtime/executor/executor.h"
#include "runtime/operations/operation_kind.h"
#include "runtime/program/digest.h"
#include "runtime/program/format1.h"
#include "runtime/program/mixers.h"
#include "runtime/program/program_generated.h"
#include "tests/support/edited_program.h"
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
  bytes[table->GetAddressOf(rpx::Program::VT_FORMAT_VERSION) - bytes.data()] = 3;
  EXPECT_REFUSED(Program(with_checksum(bytes), "new.rpx"), "new.rpx: the format version is 3");
}

Operation& first_of(Computation& computation, const OperationKind& kind) {
  return *std::ranges::find(computation.stages[0].operations, &kind, &Operation::kind);
}

TEST(Programs, RefuseWhatTheirOperationsCannotRun) {
  const Program program = compile_small_model(4, {}, /*drafter=*/true);
  const auto refuses = [&](const char* message, const std::function<void(Computation&)>& edit) {
    EXPECT_REFUSED(edited(program, edit), message);
  };
  using operations::attention, operations::gdn_conv, operations::linear;
  refuses("the plane conv.0 is not of the shape",
          [](Computation& c) { c.planes[first_of(c, gdn_conv).operands[2].index].window = 2; });
  refuses("the plane conv.1 is written a second time",
          [](Computation& c) { ++first_of(c, gdn_conv).operands[2].index; });
  refuses("no operation writes the plane spare",
          [](Computation& c) { c.planes.emplace_back(c.planes[0]).name = "spare"; });
  refuses("two planes are named 'kv.0'", [](Computation& c) { c.planes[1].name = "kv.0"; });
  refuses("reads the plane kv.1 before",
          [](Computation& c) { ++first_of(c, attention).operands[1].index; });
  refuses("y is missing, or is the wrong kind",
          [](Computation& c) { first_of(c, linear).operands[3].access = Operand::Access::kRead; });
  refuses("group 1 does not exist",
          [](Computation& c) { first_of(c, linear).operands[1].first = 1; });
  refuses("the number of operands is 3",
          [](Computation& c) { first_of(c, linear).operands.pop_back(); });
  refuses("it has 'bias' in place of the attribute scale",
          [](Computation& c) { first_of(c, attention).attributes[0].name = "bias"; });
  refuses("scale is inf; it must be finite",
          [](Computation& c) { first_of(c, attention).attributes[0].values = {INFINITY}; });
  refuses("heads is 1.5; it must be a whole number",
          [](Computation& c) { first_of(c, attention).attributes[1].values = {1.5}; });
  refuses("(embed): it cannot stand in this stage",
          [](Computation& c) { c.stages[1].operations[0] = c.stages[0].operations[0]; });
  refuses("there is no stage head that reads from trunk",
          [](Computation& c) { c.stages[1].name = "tail"; });
  refuses("head has no result hidden", [](Computation& c) { c.stages[1].results.pop_back(); });
}

TEST(Programs, RefuseExpertsThatTheirDispatchDoesNotDescribe) {
  const Program program = compile_small_mixture();
  const auto refuses = [&](const char* message, const std::function<void(Computation&)>& edit) {
    EXPECT_REFUSED(edited(program, edit), message);
  };
  using operations::combine, operations::dispatch, operations::grouped_linear;
  refuses("the number of groups is 4",
          [](Computation& c) { first_of(c, dispatch).attributes[0].values = {5}; });
  refuses("table is not that of a dispatch", [](Computation& c) {
    first_of(c, grouped_linear).operands[1] = first_of(c, dispatch).operands[1];
  });
  refuses("it needs shared and shared_gate, or neither", [](Computation& c) {
    first_of(c, combine).operands[4] = first_of(c, combine).operands[2];
  });
}

TEST(Programs, RefuseHashesAndBlocksThatLeadOutOfBounds) {
  const Program program = compile_small_sparse_model();
  const auto refuses = [&](const char* message, const std::function<void(Computation&)>& edit) {
    EXPECT_REFUSED(edited(program, edit), message);
  };
  using operations::ngram_embed, operations::sparse_attention;
  refuses("the size of a head is 5000",
          [](Computation& c) { first_of(c, ngram_embed).attributes[3].values[3] = 5000; });
  refuses("offsets is -1",
          [](Computation& c) { first_of(c, ngram_embed).attributes[4].values[0] = -1; });
  refuses("its weight is not a table",
          [](Computation& c) { first_of(c, ngram_embed).operands[0].index = 0; });
  refuses("is not a matrix", [](Computation& c) {
    first_of(c, operations::linear).operands[1] = first_of(c, ngram_embed).operands[0];
  });
  refuses("delay is 1",
          [](Computation& c) { first_of(c, sparse_attention).attributes[2].values = {1}; });
  refuses("written_at", [](Computation& c) { c.planes[0].entries.written_at = 4; });
}

TEST(Programs, HaveADigestOfEveryNumberButNoAddress) {
  const Program program = compile_small_model(2, {}, /*drafter=*/true);
  std::set<uint64_t> digests = {digest_of(program)};
  size_t edits = 0;
  const std::vector<Stage>& stages = program.computation().stages;
  for (size_t s = 0; s < stages.size(); ++s) {
    for (size_t o = 0; o < stages[s].operations.size(); ++o) {
      const std::span<const AttributeSlot> slots = stages[s].operations[o].kind->attributes;
      for (size_t a = 0; a < slots.size(); ++a) {
        // A count is a shape, which cannot change alone.
        if (slots[a].type == AttributeSlot::Type::kCount) continue;
        digests.insert(digest_of(edited(program, [&](Computation& c) {
          c.stages[s].operations[o].attributes[a].values.back() += 1;
        })));
        ++edits;
      }
    }
  }
  EXPECT_GT(edits, 20);
  EXPECT_EQ(digests.size(), 1 + edits);

  const Program moved = edited(program, [](Computation& c) {
    c.stages[0].row_bytes += 128;
    for (ArenaBuffer& buffer : c.stages[0].buffers) buffer.offset += 128;
  });
  EXPECT_EQ(digest_of(moved), digest_of(program));
}

TEST(Programs, OfFormat1BecomeWhatTheCompilerNowEmits) {
  const std::filesystem::path folder = REPRISE_RELEASED "/0.1.0/hybrid";
  const Program released = Program::read(folder / "program.rpx");
  ASSERT_EQ(released.root().format_version(), 1);
  EXPECT_TRUE(fits_format1(released.computation()));
  const Program fresh = compile({.folder = folder,
                                 .random_weights = true,
                                 .kv = mixers_of(released).attention.kv,
                                 .drafter = true});
  EXPECT_EQ(digest_of(released), digest_of(fresh));
}

// A checksum stops accidents only. Whatever else passes the verifier must be safe to run.
void expect_refused_or_safe(const Program& original, uint64_t changes) {
  const std::vector<uint8_t> whole = without_checksum(original);
  const std::unique_ptr<Device> device =
      open_device({.kind = DeviceKind::kCpu, .memory_limit = 64 << 20, .threads = 1});
  const std::vector<TokenId> tokens(70, 1);
  uint64_t refused = 0;
  uint64_t ran = 0;
  for (uint64_t seed = 0; seed < changes; ++seed) {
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
      ran += executor.step({&run, 1}).reads.size();
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, changes / 2);
  EXPECT_GT(ran, changes / 20);
}

TEST(Programs, AreRefusedOrRunSafelyAfterAnyChange) {
  expect_refused_or_safe(compile_small_model(), 2000);
}

TEST(Programs, WithExpertsAreRefusedOrRunSafelyAfterAnyChange) {
  expect_refused_or_safe(compile_small_mixture(), 1000);
}

TEST(Programs, OfFormat1AreRefusedOrRunSafelyAfterAnyChange) {
  expect_refused_or_safe(Program::read(REPRISE_RELEASED "/0.1.0/hybrid/program.rpx"), 1000);
}

}  // namespace
}  // namespace reprise
