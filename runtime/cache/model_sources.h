#pragma once

#include "runtime/support/file_stamps.h"

namespace reprise {

/// What a disk tier's identity needs to know besides the program.
struct ModelSources {
  /// A folder or a GGUF file. It has the weights and the tokenizer.
  std::filesystem::path checkpoint;
  std::string chat_template;
  /// From before the checkpoint was read.
  FileStamps stamps;
};

}  // namespace reprise
