#include "runtime/program/places.h"

#include <algorithm>
#include <charconv>

#include "kernels/support/format.h"
#include "runtime/program/program_generated.h"

namespace reprise {
namespace {

/// "model.layers.3.mlp.experts.7.up_proj.weight" gives 3 and "mlp.experts.up_proj".
std::pair<int32_t, std::string> split_tensor_name(std::string_view name) {
  int32_t layer = -1;
  std::string rest;
  for (size_t start = 0, end = 0; end != std::string_view::npos; start = end + 1) {
    end = name.find('.', start);
    const std::string_view word = name.substr(start, end - start);
    int32_t number = 0;
    if (std::from_chars(word.data(), word.data() + word.size(), number).ec != std::errc()) {
      if (word != "model" && word != "language_model" && word != "weight")
        rest += text("{}{}", rest.empty() ? "" : ".", printable(word));
    } else if (layer < 0) {
      layer = number;
      rest.clear();
    }
  }
  return {layer, rest};
}

void add_weight(OperationPlace& place, const rpx::Program& root, const rpx::Weight& weight) {
  // The parts of a layer's experts go on alike.
  constexpr uint32_t kMostParts = 6;
  std::vector<std::string> seen;
  for (uint32_t i = 0; i < std::min(weight.parts()->size(), kMostParts); ++i) {
    const rpx::Tensor& tensor = *root.tensors()->Get(weight.parts()->Get(i)->tensor());
    const auto [layer, name] = split_tensor_name(tensor.name()->string_view());
    if (std::ranges::count(seen, name) > 0) continue;
    seen.push_back(name);
    if (place.weight.empty()) {
      place = {layer, name.substr(0, name.find('.')), name};
    } else {
      place.weight += " + " + name.substr(name.rfind('.') + 1);
    }
  }
}

}  // namespace

std::string OperationPlace::name() const {
  const std::string& own = weight.empty() ? module : weight;
  return layer < 0 ? own : text("layer {} {}", layer, own);
}

std::vector<OperationPlace> places_of(const Program& program, const Stage& stage) {
  std::vector<OperationPlace> places;
  OperationPlace place;
  for (const Operation& operation : stage.operations) {
    place.weight.clear();
    for (const Operand& operand : operation.operands) {
      if (operand.kind == Operand::Kind::kWeight)
        add_weight(place, program.root(), *program.root().weights()->Get(operand.index));
    }
    places.push_back(place);
  }
  return places;
}

}  // namespace reprise
