#pragma once

#include <map>
#include <string>
#include <vector>

#include "kernels/support/bf16.h"
#include "runtime/program/program.h"

namespace reprise {

/// A matrix of the checkpoint to which an adapter may add.
struct AdaptableMatrix {
  int32_t outputs = 0;
  int32_t inputs = 0;
};

/// By the names of their tensors. Empty unless the program was compiled to take adapters.
std::map<std::string, AdaptableMatrix> adaptable_matrices(const Program& program);

/// Adds B A to a matrix.
struct LowRank {
  int32_t rank = 0;
  /// rank × inputs.
  std::vector<Bf16> a;
  /// outputs × rank, with the adapter's scale in it.
  std::vector<Bf16> b;
};

/// Lays an adapter out for the program's kernels. `modules` has some of `adaptable_matrices`, in
/// their shapes. Refuses ranks that are too high for the products that they share.
std::vector<std::byte> assemble_adapter(const Program& program,
                                        const std::map<std::string, LowRank>& modules);

}  // namespace reprise
