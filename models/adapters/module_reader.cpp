#include "models/adapters/module_reader.h"

#include <array>
#include <cmath>

#include "kernels/support/format.h"
#include "kernels/support/random.h"

namespace reprise {
namespace {

std::vector<Bf16> scaled_values(const std::string& module, const StoredTensor& tensor,
                                double scale) {
  std::vector<Bf16> values;
  values.reserve(tensor.element_count());
  std::vector<float> row(tensor.columns());
  for (int64_t index = 0; index < tensor.shape[0]; ++index) {
    read_row(tensor, index, row);
    for (const float value : row) {
      values.push_back(to_bf16(value * static_cast<float>(scale)));
      if (!std::isfinite(to_float(values.back())))
        fail("{} has a value that is not finite", module);
    }
  }
  return values;
}

std::vector<Bf16> seeded_values(uint64_t seed, size_t count, double bound) {
  const UniformStream stream{seed, static_cast<float>(-bound), static_cast<float>(bound)};
  std::vector<Bf16> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = to_bf16(stream.at(i));
  return values;
}

}  // namespace

ModuleReader::ModuleReader(const Program& for_program) : program(for_program) {
  for (const auto& [tensor, shape] : adaptable_matrices(program)) {
    const size_t start = tensor.find("layers.");
    if (start != std::string::npos)
      targets_[tensor.substr(start, tensor.rfind('.') - start)] = {tensor, shape};
  }
  if (targets_.empty())
    fail("the program takes no adapters; compile it with ‹lora_modules› or ‹lora_dir›");
}

int32_t ModuleReader::rank_of(const std::string& module, const StoredTensor& a) {
  if (a.shape.size() != 2)
    fail("{} has a factor of the shape {}, which is no matrix", printable(module),
         shape_text(a.shape));
  if (a.shape[0] < 1 || a.shape[0] > kMaxLoraRank)
    fail("{} has the rank {}; it must be from 1 to {}", printable(module), grouped(a.shape[0]),
         kMaxLoraRank);
  return static_cast<int32_t>(a.shape[0]);
}

void ModuleReader::add(const std::string& module, const StoredTensor& a, const StoredTensor& b,
                       double scale) {
  const auto found = targets_.find(module);
  if (found == targets_.end())
    fail(
        "it changes {}, which is no projection of this model's layers; embeddings, the head and "
        "routed experts cannot be adapted",
        printable(module));
  const auto& [tensor, shape] = found->second;
  const int32_t rank = rank_of(module, a);
  require_weight(a, std::array<int64_t, 2>{rank, shape.inputs}, "A of " + module);
  require_weight(b, std::array<int64_t, 2>{shape.outputs, rank}, "B of " + module);
  if (!modules
           .try_emplace(tensor,
                        LowRank{rank, scaled_values(module, a, 1), scaled_values(module, b, scale)})
           .second)
    fail("it has {} twice", module);
}

void ModuleReader::add_seeded(const std::string& module, int32_t rank, double scale,
                              uint64_t seed) {
  const auto& [tensor, shape] = targets_.at(module);
  // It moves each output by a few tenths of its size.
  modules[tensor] = {
      rank, seeded_values(seed, int64_t{rank} * shape.inputs, std::sqrt(3.0 / shape.inputs)),
      seeded_values(seed + 1, int64_t{rank} * shape.outputs, scale * std::sqrt(0.1 / rank))};
}

std::vector<std::string> ModuleReader::module_names() const {
  std::vector<std::string> names;
  names.reserve(targets_.size());
  for (const auto& [name, target] : targets_) names.push_back(name);
  return names;
}

std::map<std::string, Factors> pair_factors(const StoredTensors& tensors, std::string_view a_ending,
                                            std::string_view b_ending) {
  std::map<std::string, Factors> pairs;
  for (const auto& [name, tensor] : tensors) {
    const bool is_a = name.ends_with(a_ending);
    if (!is_a && !name.ends_with(b_ending))
      fail("its tensor {} is no factor of plain LoRA", printable(name));
    Factors& factors = pairs[name.substr(0, name.size() - (is_a ? a_ending : b_ending).size())];
    (is_a ? factors.a : factors.b) = tensor;
  }
  for (const auto& [stem, factors] : pairs) {
    if (!factors.a || !factors.b)
      fail("its tensor {}{} is missing", printable(stem), factors.a ? b_ending : a_ending);
  }
  return pairs;
}

}  // namespace reprise
