#include "compiler/compile.h"

#include <algorithm>

#include "compiler/context.h"
#include "compiler/emit.h"
#include "kernels/support/format.h"
#include "models/builders/architectures.h"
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
  run_passes(model, model_passes(options.fuses), last_stage);
  return model;
}

}  // namespace

std::vector<std::string_view> ir_stages() { return stages_of(model_passes()); }

Program compile(const CompileOptions& options) {
  const TraceSpan span("compile the model");
  Context context;
  return emit(lower_model(context, options, ""), options.plans);
}

std::string compile_to_ir(const CompileOptions& options, std::string_view stage) {
  if (std::ranges::count(stages_of(model_passes(options.fuses)), stage) == 0)
    fail("{} model has no stage '{}'", options.fuses ? "a" : "an unfused", stage);
  Context context;
  lower_model(context, options, stage);
  return context.print();
}

}  // namespace reprise
