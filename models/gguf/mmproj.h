#pragma once

// The vision tower of a GGUF model is published beside it, in a file with "mmproj" in its name.

#include <filesystem>
#include <optional>

#include "runtime/weights/checkpoint_tensors.h"
#include "runtime/weights/gguf.h"

namespace reprise {

/// A file keeps the second frame of the patches' weight apart, and this is its name in a
/// checkpoint.
inline constexpr const char* kSecondFrameWeight = "model.visual.patch_embed.proj.second_frame";

/// Looks beside the model's file, and for a hub's snapshot also in the folder above. Of those whose
/// embeddings have that width, it prefers one that has the model's name, and then the least
/// rounded.
std::optional<std::filesystem::path> find_mmproj(const std::filesystem::path& model, int32_t width);

/// What a checkpoint's "vision_config" and its image processor's settings would say, in one object.
OrderedJson mmproj_settings(const Gguf& file);

/// The tensors under their Hugging Face names.
CheckpointTensors open_mmproj(const std::filesystem::path& path);

}  // namespace reprise
