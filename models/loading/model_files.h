#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "models/hub/hub.h"
#include "models/loading/compiler.h"
#include "models/loading/engine_options.h"
#include "runtime/session/loaded_model.h"

namespace reprise {

/// What a model's name or path stands for on this machine. Finding it is quick, so that a client
/// can check its other input before the weights are loaded.
struct ModelFiles {
  CompileOptions checkpoint;
  /// Set if the model is a compiled program.
  std::optional<Program> program;
  /// The checkpoint's files as they were before any of them was read.
  FileStamps stamps;
};

/// Whether `model` stands for a compiled program, rather than a checkpoint, a GGUF file or a name.
/// Refuses a single file of a checkpoint.
bool is_program(const std::filesystem::path& model);

/// How a model on the hub is tried out, on its small files and headers, before weights are fetched.
struct Precheck {
  const Compiler& compiler;
  /// Whether it must fit the device that the options name.
  bool needs_device = true;
  /// For a client that also takes token ids, and refuses a bad tokenizer only when it is used.
  bool bears_bad_text = false;
};

/// Downloads what `needs` names if the model is on the hub; random weights need no weight files.
ModelFiles find_model(const EngineOptions& options, Needs needs, const Precheck& precheck);

/// `needs` without weights if they are random, and with a drafter if `options` draft with one.
Needs needs_with(const EngineOptions& options, Needs needs);

/// What `options` ask of the compiler, for the checkpoint at `path`.
CompileOptions compile_options(const EngineOptions& options, const std::filesystem::path& path,
                               const std::string& source);

/// Compiles the model unless it is a program, opens the device, and loads the weights onto it.
std::unique_ptr<LoadedModel> load_model(ModelFiles files, const EngineOptions& options,
                                        const Compiler& compiler);

}  // namespace reprise
