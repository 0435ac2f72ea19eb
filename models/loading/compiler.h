#pragma once

// What loading a model asks of the compiler. It is handed in, so that all else builds without MLIR.

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kernels/codecs/weight_encoding.h"
#include "kernels/kv/kv_format.h"
#include "models/gguf/control_vectors.h"
#include "runtime/plan/lowered_plan.h"
#include "runtime/program/program.h"

namespace reprise {

class Tokenizer;

struct CompileOptions {
  /// The checkpoint: a folder, or a GGUF file.
  std::filesystem::path folder;
  /// Recorded in the program, to find the checkpoint again.
  std::string source;
  /// Needs only the folder's config.json.
  bool random_weights = false;
  /// Reads every weight, so that a stored program notices when one changes.
  bool fingerprints = false;
  /// Compiled plans, to store in the program.
  std::vector<LoweredPlan> plans;
  KvFormat kv;
  /// For every matrix whose rows are whole blocks of it. By default each is as it is stored.
  std::optional<WeightEncoding> weights;
  /// Includes the checkpoint's drafter, if it has one.
  bool drafter = false;
  /// Fusing operations is only an optimisation: each has a kernel of its own.
  bool fuses = true;
  /// False if the weight files have only their headers yet.
  bool has_values = true;
  /// Includes the vision tower, if the model has one.
  bool vision = false;
  /// A file to take that tower from. By default it is the model's own.
  std::filesystem::path mmproj;
  /// Lets rows take low-rank adapters.
  bool adapters = false;
  ControlVectors control_vectors;
};

/// A plan that is marked as lowered is taken as it stands. Any other is yet to be compiled.
using ParsedPlan = std::variant<Plan, LoweredPlan>;

/// A build without MLIR has functions here that refuse.
struct Compiler {
  Program (*compile)(const CompileOptions& options);
  /// The plans of an .mlir file.
  std::vector<ParsedPlan> (*parse_plans)(const std::filesystem::path& path);
  LoweredPlan (*run_plan_passes)(const Plan& plan,
                                 const std::function<const Tokenizer&()>& tokenizer);
};

}  // namespace reprise
