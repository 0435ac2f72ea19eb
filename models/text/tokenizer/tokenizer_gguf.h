#pragma once

#include "models/text/tokenizer/tokenizer_file.h"
#include "runtime/weights/gguf.h"

namespace reprise::tokenization {

/// The tokenizer that the file was converted from. A GGUF file only names the stages before the
/// merges, so a name that is not known here is refused.
TokenizerFile read_gguf_tokenizer(const Gguf& gguf);

}  // namespace reprise::tokenization
