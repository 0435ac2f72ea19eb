#include "compiler/compile.h"

#include <algorithm>

#include "compiler/context.h"
#include "compiler/emit.h"
#include "kernels/support/format.h"
#include "models/builders/architectures.h"
#include "models/builders/tower.h"
#include "models/gguf/checkpoint.h"
#include "runtime/support/log.h"
#include "runtime/support/trace.h"
#include "runtime/weights/gguf_files.h"

namespace reprise {
namespace {

void warn_of_repacking(const std::set<std::string>& stored, WeightEncoding wanted) {
  const std::string names = in_words(std::vector(stored.begin(), stored.end()));
  log_warning(text("‹weights› {} {}; without it they stay in {}", name_of(wanted),
                   wanted == WeightEncoding::kBf16
                       ? "unpacks quantised matrices, which takes memory and gains no accuracy"
                       : "quantises matrices a second time, which loses accuracy",
                   names));
}

ir::ModelOp lower_model(Context& context, const CompileOptions& options,
                        std::string_view last_stage) {
  std::optional<CheckpointTensors> checkpoint;
  if (!options.random_weights || is_gguf(options.folder))
    checkpoint = open_checkpoint(options.folder, options.drafter && !options.random_weights);
  ModelBuilder builder(*context.module, options.random_weights ? nullptr : &*checkpoint,
                       options.fingerprints, options.kv, options.weights);
  if (options.random_weights && checkpoint) builder.imitated = &*checkpoint;
  builder.has_values = options.has_values;
  builder.wants_drafter = options.drafter;
  builder.control_vectors = options.control_vectors;
  build_model(options.folder, builder);
  if (!builder.replaced_encodings.empty())
    warn_of_repacking(builder.replaced_encodings, *options.weights);
  if (!builder.unpacked_matrices.empty() && !options.weights) {
    log_warning(
        text("{} of the quantised matrices, such as {}, take the memory of bf16: their groups "
             "are shuffled (act-order), fit no block, or differ among a layer's experts",
             builder.unpacked_matrices.size(), *builder.unpacked_matrices.begin()));
  }
  auto model = mlir::cast<ir::ModelOp>(context.module->getBody()->front());
  model.setSource(options.source);
  if (options.adapters)
    model->setAttr(ir::kTakesAdaptersAttribute, mlir::UnitAttr::get(model.getContext()));
  run_passes(model, model_passes(options.fuses), last_stage);
  return model;
}

std::optional<Program> compile_tower(ir::ModelOp model, const CompileOptions& options) {
  const TowerWanted wanted{.checkpoint = options.folder,
                           .mmproj = options.mmproj,
                           .model_type = model.getArchitecture().str(),
                           .width = ModelBuilder::width_of(model.getBody()->back().getOperand(1)),
                           .random_weights = options.random_weights};
  try {
    const std::optional<TowerFiles> files = find_tower(wanted);
    if (!files) return std::nullopt;
    Context context;
    // Its fingerprints are part of each image's key, so it has them even if it is not stored.
    ModelBuilder builder(*context.module, files->tensors ? &*files->tensors : nullptr,
                         options.has_values, {}, WeightEncoding::kBf16);
    build_tower(*files, builder);
    auto tower = mlir::cast<ir::ModelOp>(context.module->getBody()->front());
    tower.setSource(files->source);
    run_passes(tower, model_passes(options.fuses), "");
    return emit_tower(tower);
  } catch (const Error& error) {
    if (!options.mmproj.empty()) throw;
    log_warning(text("the model will read text only: {}", error.what()));
    return std::nullopt;
  }
}

}  // namespace

std::vector<std::string_view> ir_stages() { return stages_of(model_passes()); }

Program compile(const CompileOptions& options) {
  const TraceSpan span("compile the model");
  Context context;
  const ir::ModelOp model = lower_model(context, options, "");
  const std::optional<Program> tower =
      options.vision ? compile_tower(model, options) : std::nullopt;
  return emit(model, options.plans, tower ? &*tower : nullptr);
}

std::string compile_to_ir(const CompileOptions& options, std::string_view stage) {
  if (std::ranges::count(stages_of(model_passes(options.fuses)), stage) == 0)
    fail("{} model has no stage '{}'", options.fuses ? "a" : "an unfused", stage);
  Context context;
  lower_model(context, options, stage);
  return context.print();
}

}  // namespace reprise
