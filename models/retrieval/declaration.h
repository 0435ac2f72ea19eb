#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kernels/step/token.h"

namespace reprise {

/// What a checkpoint says is to be made of its last token: in the files of sentence-transformers,
/// in its architecture's name, or in a GGUF file's metadata.
struct RetrievalDeclaration {
  /// Refuses any other pooling, and modules that are not built.
  RetrievalDeclaration(const std::filesystem::path& checkpoint, int32_t hidden_width);

  bool embeds = false;
  bool normalises = false;
  /// What goes before a text, by name, and the name of the one for requests that give none.
  std::map<std::string, std::string> prompts;
  std::string default_prompt;

  /// The tokens for a document that fits, and for one that does not.
  std::optional<std::pair<TokenId, TokenId>> yes_and_no;
  /// Its product with the last hidden state is the log-odds. Empty without a classifier.
  std::vector<float> classifier;
};

}  // namespace reprise
