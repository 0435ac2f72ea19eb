#include <algorithm>
#include <map>

#include <nlohmann/json.hpp>

#include "compiler/hooks.h"
#include "models/loading/model_files.h"
#include "runtime/program/costs.h"
#include "tools/bench/benchmarks.h"
#include "tools/bench/load.h"
#include "tools/output.h"

namespace reprise {

void Bench::report(const OrderedJson& figures, const std::string& line) const {
  if (!command.json) return print(line + '\n');
  OrderedJson row = {{"benchmark", command.name},
                     {"device", model.device->description()},
                     {"weights", model.kind_of_weights()},
                     {"encodings", matrix_encodings_of(model.program)}};
  row.update(figures);
  print(as_line(row));
}

std::vector<double> time_calls(int32_t warm_ups, int32_t repeats,
                               const std::function<void()>& work) {
  std::vector<double> times;
  for (int32_t i = 0; i < warm_ups + repeats; ++i) {
    const auto start = std::chrono::steady_clock::now();
    work();
    if (i >= warm_ups) times.push_back(milliseconds_since(start));
  }
  std::ranges::sort(times);
  return times;
}

// Takes the difference of two run lengths, which cancels the launch and the wait.
double time_graph(Device& device, Graph& graph, int32_t repeats) {
  const auto time = [&](int32_t replays) {
    return time_calls(1, repeats, [&] {
      for (int32_t i = 0; i < replays; ++i) graph.replay();
      device.synchronize();
    })[repeats / 2];
  };
  return std::max(time(3) - time(1), 0.0) / 2;
}

int execute(const BenchCommand& command) {
  if (!command.url.empty()) {
    run_workloads(command.url, command.workloads, kLoadVocabulary,
                  [&](const OrderedJson& figures, const std::string& line) {
                    print(command.json ? as_line(figures) : line + '\n');
                  });
    return 0;
  }
  const std::unique_ptr<const LoadedModel> model =
      load_model(find_model(command.engine,
                            {.config = true,
                             .text = command.name == "serve" || command.name == "kv" ||
                                     command.name == "spec" || !command.text.empty(),
                             .weights = true},
                            {kCompiler}),
                 command.engine, kCompiler);
  // A profile on standard output stands alone.
  if (!command.json && (command.name != "calibrate" || !command.output.empty()))
    print(model->description() + '\n');
  const std::map<std::string, void (*)(const Bench&)> benchmarks = {
      {"calibrate", bench_calibrate}, {"predict", bench_predict}, {"prefill", bench_steps},
      {"decode", bench_steps},        {"branches", bench_steps},  {"kernels", bench_kernels},
      {"tree", bench_tree},           {"ledger", bench_ledger},   {"agent", bench_agent},
      {"cache", bench_cache},         {"serve", bench_serve},     {"kv", bench_kv},
      {"disk", bench_disk},           {"spec", bench_spec},       {"experts", bench_experts},
      {"images", bench_images},       {"remote", bench_remote}};
  benchmarks.at(command.name)({command, *model});
  return 0;
}

}  // namespace reprise
