#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "models/loading/compiler.h"
#include "models/scoring/request.h"

namespace reprise {

struct PlanInFile {
  ParsedPlan plan;
  /// It comes from an .mlir file.
  bool is_ir = false;
  /// See LoweredPlan::request.
  std::string request;

  const std::string& name() const;
};

/// The plans in files: each an .mlir file, or one request in JSON, which may have holes.
std::vector<PlanInFile> read_plan_files(std::span<const std::filesystem::path> paths,
                                        const ModelText& model, const Compiler& compiler);

/// IR goes through the passes unless it is lowered already. JSON is lowered without MLIR.
LoweredPlan compile_plan(PlanInFile found, const TokenizerSource& tokenizer,
                         const Compiler& compiler);

std::vector<LoweredPlan> compile_plan_files(std::span<const std::filesystem::path> paths,
                                            const ModelText& model, const Compiler& compiler);

}  // namespace reprise
