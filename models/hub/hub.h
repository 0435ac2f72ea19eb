#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace reprise {

/// Which files of a checkpoint the caller will read. Only these are downloaded.
struct Needs {
  /// config.json and generation_config.json.
  bool config = false;
  /// tokenizer.json, tokenizer_config.json, special_tokens_map.json and the chat template.
  bool text = false;
  /// model.safetensors, or the index and its shards.
  bool weights = false;
};

/// The local folder of `model`, which is a folder or a Hugging Face name: `org/name`, optionally
/// followed by `@revision`. An existing folder wins over a name. What a name lacks in the Hugging
/// Face cache is downloaded, all from one commit. `org/name:quant` gives the path of a GGUF file,
/// which is downloaded whole whatever `needs` says.
std::filesystem::path resolve_checkpoint(std::string_view model, Needs needs);

/// The folder or GGUF file that the file `program` records as its `source`. A program that was
/// moved together with its checkpoint finds it in its own folder.
std::filesystem::path resolve_source(const std::filesystem::path& program,
                                     const std::string& source, Needs needs);

/// What a program records as its source, for the `checkpoint` that `model` resolved to: a name with
/// its commit, or an absolute path.
std::string source_of(std::string_view model, const std::filesystem::path& checkpoint);

}  // namespace reprise
