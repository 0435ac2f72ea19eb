#pragma once

#include <string_view>

#include "models/gguf/architecture.h"
#include "models/gguf/faults.h"

namespace reprise {

/// The tensor that holds what each RoPE frequency is divided by, which is the only form of Llama
/// 3's scaling in a GGUF file.
inline constexpr std::string_view kRopeDivisors = "rope_freqs.weight";
/// A checkpoint has an MTP layer if it has this tensor.
inline constexpr std::string_view kMtpInput = "mtp.fc.weight";

/// What is wanted of a file. A model may bring its MTP layer along.
enum class GgufPart : uint8_t { kModel, kMtpLayer };

/// Adds a fault for each of the text model's tensors whose type cannot be read.
void check_types(const StoredTensors& tensors, GgufFaults& faults);

/// That part of the file's `tensors` under their Hugging Face names, each with the recipe that
/// undoes the converter's changes. Adds a fault for each that is missing or has no use.
StoredTensors with_recipes(const GgufArchitecture& model, const StoredTensors& tensors,
                           GgufPart part, GgufFaults& faults);

/// The Hugging Face name, within its layer, of the matrix that a file calls `stored` there. Gives
/// the two factors of a low-rank change to it their recipes. Returns nothing for an unknown name.
std::optional<std::string_view> undo_in_factors(const GgufArchitecture& model,
                                                std::string_view stored, StoredTensor& a,
                                                StoredTensor& b);

}  // namespace reprise
