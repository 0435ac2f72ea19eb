#include "models/loading/model_files.h"

#include "kernels/codecs/blocks.h"
#include "kernels/support/format.h"
#include "models/gguf/load_weights.h"
#include "models/loading/memory_planner.h"
#include "models/loading/model_check.h"
#include "runtime/program/mixers.h"
#include "runtime/program/weight_bytes.h"
#include "runtime/program/weight_encodings.h"
#include "runtime/weights/gguf_files.h"

namespace reprise {
namespace {

namespace fs = std::filesystem;

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

void refuse_other_formats(const fs::path& model) {
  const fs::path extension = model.extension();
  if (extension == ".safetensors" || extension == ".json") {
    fail("{} is one file of a checkpoint; give the folder that holds it", model.string());
  }
}

std::optional<WeightEncoding> wanted_encoding(const EngineOptions& options) {
  const std::optional<WeightEncoding> encoding = weight_encoding_named(options.weights);
  if (!encoding && !options.weights.empty())
    fail("‹weights› is '{}', which is no encoding of weights", printable(options.weights));
  return encoding;
}

void require_encoding(const EngineOptions& options, const Program& program) {
  const std::optional<WeightEncoding> wanted = wanted_encoding(options);
  if (!wanted) return;
  for (const rpx::Weight* weight : *program.root().weights()) {
    const std::optional<WeightEncoding> fitting = encoding_to_fit(*wanted, weight->columns());
    if (!is_matrix(*weight) || !fitting) continue;
    for (const WeightEncoding compiled : encodings_of(*weight)) {
      if (compiled == *fitting) continue;
      fail("‹weights› {} conflicts with {}, which was compiled for {}", options.weights,
           options.model, name_of(compiled));
    }
  }
}

ModelFiles find_program(const EngineOptions& options, Needs needs) {
  ModelFiles files{.program = Program::read(options.model)};
  CompileOptions& checkpoint = files.checkpoint;
  checkpoint.source = files.program->root().source()->str();
  checkpoint.random_weights = files.program->root().random_weights();
  if (options.random_weights && !checkpoint.random_weights) {
    fail("‹random_weights› conflicts with {}, which was compiled for the weights of {}",
         options.model, checkpoint.source);
  }
  require_encoding(options, *files.program);
  const Mixers mixers = mixers_of(*files.program);
  checkpoint.kv = mixers.attention.kv;
  if (options.kv && *options.kv != checkpoint.kv && mixers.attention_layers > 0)
    fail("‹kv› {} conflicts with {}, which was compiled for {}", name_of(*options.kv),
         options.model, name_of(checkpoint.kv));
  needs.weights = needs.weights && !checkpoint.random_weights;
  needs.drafter = needs.weights && files.program->geometry().has_drafter;
  checkpoint.folder = resolve_source(options.model, checkpoint.source, needs);
  files.stamps = FileStamps(checkpoint.folder);
  return files;
}

void try_out(const Outline& outline, EngineOptions options, Needs needs, const Precheck& precheck) {
  // Reading a pipe would use it up.
  std::error_code ignored;
  const bool is_piped = fs::is_other(options.chat_template, ignored);
  if (is_piped) options.chat_template.clear();
  FaultList faults;
  const CheckedModel model = check_model(outline, options, needs.text && !precheck.bears_bad_text,
                                         precheck.compiler, faults);
  if (model.program && needs.weights && precheck.needs_device)
    faults.note([&] { require_fit(*model.program, options); });
  faults.raise();
  if (outline.has_headers && !is_piped) warn_of_bad_template(model);
}

ModelFiles find_checkpoint(const EngineOptions& options, Needs wanted, const Precheck& precheck) {
  const Needs needs = needs_with(options, wanted);
  const auto check = [&](const Outline& outline) { try_out(outline, options, wanted, precheck); };
  const fs::path folder =
      is_present(options.model) && is_gguf(options.model)
          ? fs::path(options.model)
          : resolve_checkpoint(options.model, needs, needs.config ? check : OutlineCheck());
  return {.checkpoint = compile_options(options, folder, source_of(options.model, folder)),
          .stamps = FileStamps(folder)};
}

}  // namespace

Needs needs_with(const EngineOptions& options, Needs needs) {
  needs.weights = needs.weights && !options.random_weights;
  // This also refuses a wrong ‹weights› before the hub is asked anything.
  needs.drafter = compile_options(options, {}, {}).drafter && !options.random_weights;
  return needs;
}

CompileOptions compile_options(const EngineOptions& options, const fs::path& path,
                               const std::string& source) {
  const std::optional<WeightEncoding> weights = wanted_encoding(options);
  if (weights && !can_quantise_to(*weights) && !options.random_weights) {
    fail(
        "‹weights› {} needs ‹random_weights›; a checkpoint can be loaded as bf16, fp8, q8_0 or "
        "q4_0, and a quantised one as it is",
        options.weights);
  }
  return {.folder = path,
          .source = source,
          .random_weights = options.random_weights,
          .kv = options.kv.value_or(KvFormat()),
          .weights = weights,
          .drafter = options.spec > 1 && options.drafter != DrafterKind::kLookup};
}

bool is_program(const fs::path& model) {
  if (is_folder(model) || is_gguf(model)) return false;
  refuse_other_formats(model);
  return model.extension() == ".rpx" || is_present(model);
}

ModelFiles find_model(const EngineOptions& options, Needs needs, const Precheck& precheck) {
  const DeviceKind kind = options.device.kind;
  if (options.kv_resident != 0 &&
      (kind == DeviceKind::kCpu || (kind == DeviceKind::kAuto && !why_no_cuda().empty())))
    fail("‹kv_resident› is for a GPU; on the CPU all keys and values are in host memory already");
  return is_program(options.model) ? find_program(options, needs)
                                   : find_checkpoint(options, needs, precheck);
}

std::unique_ptr<LoadedModel> load_model(ModelFiles files, const EngineOptions& options,
                                        const Compiler& compiler) {
  Program program = files.program ? std::move(*files.program) : compiler.compile(files.checkpoint);
  const auto load = [&](Device& device, const Program& own, const fs::path& path) {
    const MemoryPlanner planner(own, options, device.kind(), &device);
    return load_weights(device, own, path,
                        planner.placement(planner.present_limit(), options.context));
  };
  return std::make_unique<LoadedModel>(std::move(program), std::move(files.checkpoint.folder),
                                       std::move(files.stamps), options.device, load);
}

}  // namespace reprise
