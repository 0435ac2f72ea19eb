// Writes a model's drafter's logits as floats, for three drafts after each token but the first.
//
//   drafter_driver MODEL DEVICE TOKEN...

#include <cstdio>

#include "compiler/compile.h"
#include "runtime/executor/executor.h"

int main(int argc, char** argv) try {
  using namespace reprise;
  constexpr int32_t kDrafts = 3;
  const Program program = compile({.folder = argv[1], .drafter = true});
  const std::unique_ptr<Device> device = open_device({.kind = device_kind_named(argv[2])});
  const DeviceWeights weights(*device, program, argv[1]);
  Executor executor(*device, program, weights, {.context = argc + kDrafts, .spec = kDrafts + 1});
  std::vector<float> logits(size_t{kDrafts} * program.geometry().vocabulary);
  Prefix slot;
  for (int i = 3; i < argc; ++i) {
    const int32_t drafts = slot.length > 0 ? kDrafts : 0;
    const std::vector<TokenId> tokens(1 + drafts, std::stoi(argv[i]));
    Run run{.parent = &slot,
            .tokens = tokens,
            .slot = &slot,
            .provisional = drafts,
            .drafts = drafts,
            .uses_drafter = drafts > 0};
    for (int32_t row = 0; row <= drafts; ++row)
      run.reads.push_back({.position = slot.length + row});
    executor.step({&run, 1}, {.draft_logits = logits.data()});
    slot.roll_back(slot.length - drafts);
    if (drafts > 0) std::fwrite(logits.data(), sizeof(float), logits.size(), stdout);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
