#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "compiler/compile.h"
#include "models/hub/hub.h"
#include "tools/engine_options.h"

namespace reprise {

/// What MODEL stands for on this machine. Finding it is quick, so that a command can check its
/// other input before the weights are loaded.
struct ModelFiles {
  CompileOptions checkpoint;
  /// Set if MODEL is a compiled program.
  std::optional<Program> program;
  /// From before any of the checkpoint is read.
  FileStamps stamps;
};

/// Downloads what `needs` names if MODEL is on the hub; random weights need no weight files.
ModelFiles find_model(const EngineOptions& options, Needs needs);

/// A program with its weights on a device.
struct LoadedModel {
  LoadedModel(ModelFiles files, const DeviceOptions& options);

  bool has_random_weights() const;
  const char* kind_of_weights() const { return has_random_weights() ? "random" : "trained"; }
  /// The device and the weights, for the head of a report.
  std::string description() const;
  ModelSources sources(std::string chat_template) const {
    return {folder, std::move(chat_template), stamps};
  }

  /// Or a GGUF file.
  std::filesystem::path folder;
  FileStamps stamps;
  Program program;
  std::unique_ptr<Device> device;
  DeviceWeights weights;
};

}  // namespace reprise
