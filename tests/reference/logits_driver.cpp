// Writes floats: a model's logits after each of the tokens from index FIRST on, and then the
// experts that a mixture chose, and the key blocks that sparse attention picked, by layer and by
// row.
//
//   logits_driver MODEL DEVICE KERNELS ACTIVATIONS FIRST TOKEN...

#include <cstdio>

#include "compiler/compile.h"
#include "kernels/block_index/block_index.h"
#include "kernels/route/route.h"
#include "runtime/executor/executor.h"

namespace reprise {
namespace {

void add_rows(Device& device, RowCount count, Rows<float> rows, std::vector<float>& values) {
  int32_t live = 0;
  device.download(&live, count.live, sizeof(live));
  device.synchronize();
  for (int32_t row = 0; row < live; ++row) {
    values.resize(values.size() + rows.width);
    device.download(&values[values.size() - rows.width], rows[row], rows.width * sizeof(float));
    device.synchronize();
  }
}

}  // namespace
}  // namespace reprise

int main(int argc, char** argv) try {
  using namespace reprise;
  const Program program = compile({.folder = argv[1]});
  const std::unique_ptr<Device> device =
      open_device({.kind = device_kind_named(argv[2]), .kernels = argv[3], .activations = argv[4]});
  const DeviceWeights weights(*device, program, argv[1]);
  Executor executor(*device, program, weights, {.step_rows = argc, .context = argc});
  std::vector<TokenId> tokens;
  for (int i = 6; i < argc; ++i) tokens.push_back(std::stoi(argv[i]));
  Run run{.tokens = tokens};
  for (int32_t position = std::stoi(argv[5]); position < std::ssize(tokens); ++position)
    run.reads.push_back({.position = position});
  std::vector<float> logits(run.reads.size() * program.geometry().vocabulary);
  std::vector<float> routes;
  std::vector<float> picks;
  const auto note_choices = [&](const Launch& launch) {
    if (const auto* route = launch.as<RouteArgs>())
      add_rows(*device, route->rows, route->experts, routes);
    if (const auto* pick = launch.as<PickBlocksArgs>())
      add_rows(*device, pick->step.rows(), pick->picked, picks);
  };
  executor.step({&run, 1}, {.eager = true, .logits = logits.data(), .after_launch = note_choices});
  for (const std::vector<float>* values : {&logits, &routes, &picks})
    std::fwrite(values->data(), sizeof(float), values->size(), stdout);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
