#include "kernels/support/format.h"
#include "runtime/support/files.h"
#include "tools/commands.h"
#include "tools/loaded_model.h"
#include "tools/output.h"

namespace reprise {

int execute(const CompileCommand& command) {
  ModelFiles files = find_model(command.engine, {.config = true, .weights = true});
  if (files.program) fail("{} is compiled already", command.engine.model);
  files.checkpoint.fingerprints = true;
  if (command.emit.empty()) {
    const Program program = compile(files.checkpoint);
    const std::span<const uint8_t> bytes = program.bytes();
    replace_file(command.output, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  } else if (command.output.empty() || command.output == "-") {
    print(compile_to_ir(files.checkpoint, command.emit));
  } else {
    replace_file(command.output, compile_to_ir(files.checkpoint, command.emit));
  }
  return 0;
}

}  // namespace reprise
