#include "models/loading/model_files.h"

#include "kernels/codecs/blocks.h"
#include "kernels/support/format.h"
#include "models/adapters/adapter_files.h"
#include "models/gguf/load_weights.h"
#include "models/loading/memory_planner.h"
#include "models/loading/model_check.h"
#include "runtime/program/mixers.h"
#include "runtime/program/weight_bytes.h"
#include "runtime/program/weight_encodings.h"
#include "runtime/support/log.h"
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
  if (!options.mmproj.empty() || !options.control_vectors.files.empty())
    fail("{} is compiled already; give ‹{}› when it is compiled", options.model,
         options.mmproj.empty() ? "control_vector" : "mmproj");
  if (options.no_vision) files.program->drop_tower();
  const Mixers mixers = mixers_of(*files.program);
  checkpoint.kv = mixers.attention.kv;
  if (options.kv && *options.kv != checkpoint.kv && mixers.attention_layers > 0)
    fail("‹kv› {} conflicts with {}, which was compiled for {}", name_of(*options.kv),
         options.model, name_of(checkpoint.kv));
  needs.weights = needs.weights && !checkpoint.random_weights;
  needs.drafter = needs.weights && files.program->geometry().has_drafter;
  needs.vision = needs.weights && files.program->tower() != nullptr;
  checkpoint.folder = resolve_source(options.model, checkpoint.source, needs);
  files.stamps = FileStamps(checkpoint.folder);
  return files;
}

void try_out(const Outline& outline, EngineOptions options, Needs needs, const Precheck& precheck) {
  // Reading a pipe would use it up.
  std::error_code ignored;
  const bool is_piped = fs::is_other(options.chat_template, ignored);
  if (is_piped) options.chat_template.clear();
  // No tower keeps a model from running.
  options.no_vision = true;
  options.mmproj.clear();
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

/// A model that ran without its tower goes on running, with a context that is of use.
void drop_tower_unless_it_fits(Program& program, const EngineOptions& options) {
  constexpr int32_t kUsefulContext = 32768;
  Program text_only = program;
  text_only.drop_tower();
  const std::unique_ptr<Device> device = open_device(options.device);
  const auto longest_context = [&](const Program& of) {
    const MemoryPlanner planner(of, options, device->kind(), device.get());
    return planner.longest_context(planner.present_limit());
  };
  const int32_t without = longest_context(text_only);
  const int32_t needed =
      options.context != 0 ? options.context : std::min(kUsefulContext, without / 2 + 1);
  if (without < needed || longest_context(program) >= needed) return;
  log_warning(
      text("the model will read text only: its vision tower leaves no room for a context of {}; "
           "see ‹image_max_tokens›",
           grouped(needed)));
  program = std::move(text_only);
}

}  // namespace

Needs needs_with(const EngineOptions& options, Needs needs) {
  needs.weights = needs.weights && !options.random_weights;
  // This also refuses a wrong ‹weights› before the hub is asked anything.
  needs.drafter = compile_options(options, {}, {}).drafter && !options.random_weights;
  needs.vision = needs.weights && !options.no_vision && options.mmproj.empty();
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
  if (options.no_vision && !options.mmproj.empty()) fail("‹mmproj› conflicts with ‹no_vision›");
  return {.folder = path,
          .source = source,
          .random_weights = options.random_weights,
          .kv = options.kv.value_or(KvFormat()),
          .weights = weights,
          .drafter = options.spec > 1 && options.drafter != DrafterKind::kLookup,
          .vision = !options.no_vision,
          .mmproj = options.mmproj,
          .adapters = options.takes_adapters(),
          .control_vectors = options.control_vectors};
}

bool is_program(const fs::path& model) {
  if (is_folder(model) || is_gguf(model)) return false;
  refuse_other_formats(model);
  return model.extension() == ".rpx" || is_present(model);
}

ModelFiles find_model(const EngineOptions& options, Needs needs, const Precheck& precheck) {
  if (!options.lora_dir.empty() && !is_folder(options.lora_dir))
    fail("‹lora_dir› is {}, which is not a folder", options.lora_dir.string());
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
  if (program.tower() != nullptr) drop_tower_unless_it_fits(program, options);
  // What is wrong with an adapter shows before the weights load.
  std::vector<AssembledAdapter> adapters;
  uint64_t adapter_bytes = options.lora_dir.empty() ? 0 : options.lora_bytes;
  for (const auto& [name, path] : options.lora_modules)
    adapter_bytes += AdapterPool::room_for(
        adapters.emplace_back(read_adapter(name, path, program)).bytes.size());
  const auto load = [&](Device& device, const Program& own, const fs::path& path) {
    const MemoryPlanner planner(own, options, device.kind(), &device);
    const uint64_t limit = planner.present_limit();
    return load_weights(device, own, path,
                        planner.placement(limit - std::min(limit, adapter_bytes), options.context));
  };
  auto model = std::make_unique<LoadedModel>(std::move(program), std::move(files.checkpoint.folder),
                                             std::move(files.stamps), options.device, load);
  if (options.takes_adapters())
    model->adapters = std::make_unique<AdapterPool>(*model->device, adapter_bytes);
  for (size_t i = 0; i < adapters.size(); ++i)
    model->adapters->load(options.lora_modules[i].first, adapters[i].bytes, adapters[i].digest);
  return model;
}

}  // namespace reprise
