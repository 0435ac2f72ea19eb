#pragma once

// A GGUF file's metadata, in the form of the JSON files of a checkpoint folder.

#include "runtime/weights/gguf.h"

namespace reprise {

/// config.json. `tensors` are those of all parts, under the file's own names.
OrderedJson gguf_config(const Gguf& file, const Gguf::Tensors& tensors);

/// generation_config.json.
OrderedJson gguf_generation_config(const Gguf& file);

}  // namespace reprise
