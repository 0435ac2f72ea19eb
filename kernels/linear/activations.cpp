#include "kernels/linear/activations.h"

#include "kernels/codecs/packed_form.h"
#include "kernels/support/format.h"

namespace reprise {
namespace {

/// The table behind "auto". docs/activations.md has the times and the errors that it follows from.
bool is_quicker(Activations narrow, ProductUnits units) {
  if (narrow == Activations::kFp8) return units == ProductUnits::kHopper;
  return units == ProductUnits::kVectorCpu;
}

}  // namespace

std::string_view name_of(Activations activations) {
  constexpr std::array<std::string_view, 3> kNames = {"bf16", "fp8", "int8"};
  return kNames[static_cast<size_t>(activations)];
}

Activations narrow_activations_of(WeightEncoding encoding) {
  if (encoding == WeightEncoding::kFp8) return Activations::kFp8;
  if (encoding == WeightEncoding::kBf16 || form_of(encoding).codes.is_e4m3)
    return Activations::kBf16;
  return Activations::kInt8;
}

ActivationTable::ActivationTable(std::string_view option, ProductUnits units) {
  if (option.empty() || option == "bf16") return;
  if (option != "auto" && option != "fp8" && option != "int8")
    fail("‹activations› is '{}'; it must be bf16, fp8, int8 or auto", printable(option));
  if (option == "fp8" && units != ProductUnits::kHopper)
    fail("‹activations› is fp8, which needs a Hopper GPU and its own ‹kernels›");
  for (size_t index = 0; index < table_.size(); ++index) {
    const Activations narrow = narrow_activations_of(static_cast<WeightEncoding>(index));
    if (option == "auto" ? is_quicker(narrow, units) : option == name_of(narrow))
      table_[index] = narrow;
  }
}

}  // namespace reprise
