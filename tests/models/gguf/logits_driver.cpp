// Writes a model's logits on the CPU as floats, after each of the tokens from index FIRST on.
//
//   logits_driver MODEL ACTIVATIONS FIRST TOKEN...

#include <cstdio>

#include "compiler/compile.h"
#include "runtime/executor/executor.h"

int main(int argc, char** argv) try {
  using namespace reprise;
  const Program program = compile({.folder = argv[1]});
  const std::unique_ptr<Device> device =
      open_device({.kind = DeviceKind::kCpu, .activations = argv[2]});
  const DeviceWeights weights(*device, program, argv[1]);
  Executor executor(*device, program, weights, {.step_rows = argc, .context = argc});
  std::vector<TokenId> tokens;
  for (int i = 4; i < argc; ++i) tokens.push_back(std::stoi(argv[i]));
  Run run{.tokens = tokens};
  for (int32_t position = std::stoi(argv[3]); position < std::ssize(tokens); ++position)
    run.reads.push_back({.position = position});
  std::vector<float> logits(run.reads.size() * program.geometry().vocabulary);
  executor.step({&run, 1}, {.logits = logits.data()});
  std::fwrite(logits.data(), sizeof(float), logits.size(), stdout);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
