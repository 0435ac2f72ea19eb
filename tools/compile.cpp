#include <algorithm>

#include "compiler/compile_plan.h"
#include "kernels/support/format.h"
#include "runtime/support/files.h"
#include "tools/commands.h"
#include "tools/loaded_model.h"
#include "tools/output.h"
#include "tools/score/request.h"

namespace reprise {
namespace {

// With plans, a stage that plans have is theirs.
std::string output_of(const CompileCommand& command, CompileOptions options) {
  if (!command.plans.empty()) {
    const ModelText text(options.folder, command.engine.chat_template);
    const bool emits_plans = std::ranges::count(plan_stages(), command.emit) != 0;
    std::string printed;
    for (const Plan& plan : read_plan_files(command.plans, text)) {
      within("the plan " + printable(plan.name), [&] {
        if (emits_plans) printed += compile_plan_to_ir(plan, tokenizer_of(text), command.emit);
        options.plans.push_back(compile_plan(plan, tokenizer_of(text)));
      });
    }
    if (emits_plans) return printed;
  }
  options.fingerprints = true;
  if (!command.emit.empty()) return compile_to_ir(options, command.emit);
  const Program program = compile(options);
  return {program.bytes().begin(), program.bytes().end()};
}

}  // namespace

int execute(const CompileCommand& command) {
  const ModelFiles files =
      find_model(command.engine, {.config = true, .text = !command.plans.empty(), .weights = true});
  if (files.program) fail("{} is compiled already", command.engine.model);
  const std::string output = output_of(command, files.checkpoint);
  if (command.output.empty() || command.output == "-") {
    print(output);
  } else {
    replace_file(command.output, output);
  }
  return 0;
}

}  // namespace reprise
