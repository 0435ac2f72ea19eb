#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "runtime/plan/plan.h"
#include "runtime/program/program.h"

namespace reprise {

struct CompileOptions {
  /// The checkpoint.
  std::filesystem::path folder;
  /// Recorded in the program, to find the checkpoint again.
  std::string source;
  /// Needs only the folder's config.json.
  bool random_weights = false;
  /// Reads every weight, so that a stored program notices when one changes.
  bool fingerprints = false;
  /// Compiled plans, to store in the program.
  std::vector<Plan> plans;
  KvFormat kv;
};

Program compile(const CompileOptions& options);

/// The stages before emission, in order.
std::vector<std::string_view> ir_stages();

/// The IR after one of `ir_stages`, as text that reprise-opt reads.
std::string compile_to_ir(const CompileOptions& options, std::string_view stage);

}  // namespace reprise
