#include "models/gguf/checkpoint.h"

#include <utility>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/gguf/keys.h"
#include "models/gguf/recipes.h"
#include "models/gguf/settings.h"
#include "runtime/support/log.h"
#include "runtime/weights/mtp_file.h"

namespace reprise {
namespace {

struct Converted {
  OrderedJson config;
  StoredTensors tensors;
};

Converted convert(const Gguf& file, const StoredTensors& tensors, GgufPart part) {
  GgufFaults faults(file.origin());
  check_types(tensors, faults);
  faults.note([&] { check_keys(file, gguf_traits(file), faults); });
  Converted converted;
  // Without the architecture and its sizes, nothing more can be said of the tensors.
  faults.note([&] {
    const GgufArchitecture model(file);
    converted.tensors = with_recipes(model, tensors, part, faults);
    if (part == GgufPart::kModel)
      converted.config = config_of(file, model, converted.tensors, faults);
  });
  faults.raise();
  return converted;
}

// Drafts change no token, so a file that cannot be used costs only a warning.
void add_mtp_file(GgufFiles& files, StoredTensors& tensors) {
  auto [found, rejections] = find_mtp_file(files);
  if (found) {
    try {
      GgufFiles mtp(*found);
      tensors.merge(convert(mtp.first.contents, mtp.tensors, GgufPart::kMtpLayer).tensors);
      files.add(std::move(mtp));
      return log_info(text("the MTP layer is that of {}", found->string()));
    } catch (const Error& error) {
      rejections = {error.what()};
    }
  }
  for (const std::string& cause : rejections) log_warning("an MTP file is not used: " + cause);
}

}  // namespace

CheckpointTensors open_checkpoint(const std::filesystem::path& path, bool wants_drafter) {
  if (!is_gguf(path)) return CheckpointTensors(path);
  GgufFiles files(path);
  StoredTensors tensors = as_checkpoint(files.first.contents, files.tensors);
  if (wants_drafter && !tensors.contains(kMtpInput)) add_mtp_file(files, tensors);
  return {std::move(files), std::move(tensors)};
}

StoredTensors as_checkpoint(const Gguf& file, const StoredTensors& tensors) {
  return convert(file, tensors, GgufPart::kModel).tensors;
}

OrderedJson gguf_config(const Gguf& file, const StoredTensors& tensors) {
  return convert(file, tensors, GgufPart::kModel).config;
}

}  // namespace reprise
