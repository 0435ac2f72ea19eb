#include "runtime/session/loaded_model.h"

#include <utility>

#include "kernels/support/format.h"
#include "runtime/program/costs.h"
#include "runtime/program/weight_encodings.h"
#include "runtime/support/log.h"

namespace reprise {
namespace {

std::unique_ptr<Device> open_and_announce(const DeviceOptions& options) {
  std::unique_ptr<Device> device = open_device(options);
  if (options.kind == DeviceKind::kAuto && device->kind() == DeviceKind::kCpu) {
    const std::string line = text("{}; using the {}", why_no_cuda(), device->description());
    // The owner of a GPU expects its speed and its bits, and the library shows only warnings.
    sees_gpu() ? log_warning("the GPU cannot be used: " + line) : log_info(line);
  }
  return device;
}

void advise_on_activations(const Program& program, const Device& device, std::string_view option) {
  if (option.empty()) {
    const ActivationTable quickest("auto", device.product_units());
    uint64_t helped = 0;
    for (const auto& [encoding, bytes] : matrix_bytes_by_encoding(program))
      helped += quickest.of(encoding) == Activations::kBf16 ? 0 : bytes;
    if (helped > weight_bytes_of(program) / 2)
      log_info(
          "these weights run faster with ‹activations› auto, which rounds their inputs to 8 bits");
  } else if (option != "auto" && option != "bf16" &&
             narrow_products_of(program, device.activations()).empty()) {
    log_warning(text("‹activations› is {}, which serves none of these matrices ({})", option,
                     matrix_encodings_of(program)));
  }
}

}  // namespace

LoadedModel::LoadedModel(Program compiled, std::filesystem::path checkpoint,
                         FileStamps checkpoint_stamps, const DeviceOptions& options,
                         const WeightLoader& load)
    : folder(std::move(checkpoint)),
      stamps(std::move(checkpoint_stamps)),
      program(std::move(compiled)),
      device(open_and_announce(options)),
      weights(load(*device, program, folder)) {
  advise_on_activations(program, *device, options.activations);
}

bool LoadedModel::has_random_weights() const { return program.root().random_weights(); }

std::string LoadedModel::description() const {
  const std::string packed = matrix_encodings_of(program, /*left_out=*/WeightEncoding::kBf16);
  const std::string narrow = narrow_products_of(program, device->activations());
  return text("{}, {} weights{}{}", device->description(), kind_of_weights(),
              packed.empty() ? "" : " in " + packed,
              narrow.empty() ? "" : "; activations in " + narrow);
}

}  // namespace reprise
