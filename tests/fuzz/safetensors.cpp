#include "runtime/weights/safetensors.h"

#include "tests/fuzz/target.h"

namespace reprise {
namespace {

void read(std::string_view input) {
  for (const auto& [name, tensor] : parse_safetensors(std::as_bytes(std::span(input)), "fuzz")) {
    require_weight(tensor, tensor.shape, name);
    std::vector<float> values(tensor.bytes.size() / (tensor.type == "F32" ? 4 : 2));
    read_floats(tensor, 0, values);
  }
}

}  // namespace
}  // namespace reprise

REPRISE_FUZZ_TARGET(reprise::read)
