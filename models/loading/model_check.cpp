#include "models/loading/model_check.h"

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/loading/model_files.h"
#include "runtime/support/files.h"
#include "runtime/support/log.h"
#include "runtime/weights/gguf_files.h"

namespace reprise {

CheckedModel check_model(const Outline& outline, const EngineOptions& options, bool reads_text,
                         const Compiler& compiler, FaultList& faults) {
  CheckedModel model;
  CompileOptions checkpoint = compile_options(options, outline.path, outline.source);
  checkpoint.has_values = outline.bytes_to_download == 0;
  if (outline.has_headers)
    model.program = faults.value_of([&] { return compiler.compile(checkpoint); });
  // With random weights the config is judged alone, which a fault of the files would have hidden.
  if (!model.program && !is_gguf(outline.path)) {
    checkpoint.random_weights = true;
    checkpoint.drafter = checkpoint.vision = false;
    faults.note([&] { compiler.compile(checkpoint); });
  }
  // The user's template may be a pipe, so a first look leaves it unread.
  const std::filesystem::path own_template = outline.has_headers ? options.chat_template : "";
  if (reads_text) faults.note([&] { model.text.emplace(outline.path, own_template); });
  return model;
}

void warn_of_bad_template(const CheckedModel& model) {
  if (!model.text || model.text->chat_template().available()) return;
  try {
    if (model.text->has_chat_template()) model.text->render(OrderedJson::array(), {});
  } catch (const Error& error) {
    log_warning(text("chats will be refused: {}", error.what()));
  }
}

void preview_model(const EngineOptions& options, const Compiler& compiler,
                   const std::function<void(const Outline&, CheckedModel)>& use) {
  const auto check = [&](const Outline& outline) {
    FaultList faults;
    CheckedModel model = check_model(outline, options, /*reads_text=*/true, compiler, faults);
    faults.raise();
    if (!outline.has_headers) return;
    warn_of_bad_template(model);
    use(outline, std::move(model));
  };
  if (is_gguf(options.model) && is_listed(options.model))
    return check({.path = options.model, .source = source_of(options.model, options.model)});
  preview_checkpoint(options.model,
                     needs_with(options, {.config = true, .text = true, .weights = true}), check);
}

}  // namespace reprise
