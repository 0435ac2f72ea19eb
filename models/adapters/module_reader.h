#pragma once

// What the readers of the two kinds of adapter file share.

#include <filesystem>

#include "runtime/weights/adapter_assembly.h"
#include "runtime/weights/stored_tensor.h"

namespace reprise {

/// Four modules may share an input, and so a site.
inline constexpr int32_t kMaxLoraRank = 256;

/// Checks an adapter's modules against a program, and gathers their values. A module is named from
/// its layer on: "layers.3.self_attn.q_proj".
class ModuleReader {
 public:
  /// Refuses a program that takes no adapters.
  explicit ModuleReader(const Program& for_program);

  /// The rank of a module whose first factor is `a`. Refuses one past the limit.
  static int32_t rank_of(const std::string& module, const StoredTensor& a);
  /// The module adds scale · B A.
  void add(const std::string& module, const StoredTensor& a, const StoredTensor& b, double scale);
  void add_seeded(const std::string& module, int32_t rank, double scale, uint64_t seed);
  /// All that the program can adapt.
  std::vector<std::string> module_names() const;

  const Program& program;
  /// By the names of the program's tensors.
  std::map<std::string, LowRank> modules;

 private:
  struct Target {
    std::string tensor;
    AdaptableMatrix shape;
  };

  std::map<std::string, Target> targets_;
};

/// The two factors of a module in a file.
struct Factors {
  std::optional<StoredTensor> a;
  std::optional<StoredTensor> b;
};

/// The tensors by what stands before those endings. Refuses any other tensor, and half a pair.
std::map<std::string, Factors> pair_factors(const StoredTensors& tensors, std::string_view a_ending,
                                            std::string_view b_ending);

void read_peft(const std::filesystem::path& folder, const std::string& name, ModuleReader& reader);
void read_gguf_lora(const std::filesystem::path& path, ModuleReader& reader);

}  // namespace reprise
