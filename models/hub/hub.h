#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace reprise {

/// Which files of a checkpoint the caller will read. Only these are downloaded.
struct Needs {
  /// config.json, generation_config.json, and any settings of sentence-transformers.
  bool config = false;
  /// tokenizer.json, tokenizer_config.json, special_tokens_map.json and the chat template.
  bool text = false;
  /// model.safetensors, or the index and its shards.
  bool weights = false;
  /// With a GGUF model, the repository's `mtp-*.gguf`, if it has one.
  bool drafter = false;
  /// The image processor's settings, or with a GGUF model the repository's mmproj file.
  bool vision = false;
};

/// A checkpoint as far as it is known before its weights are downloaded. The ordinary readers take
/// it: a weight file that is yet to come has its header and its size, and zeros for its values.
struct Outline {
  /// A folder or a GGUF file, which may be gone once the check has returned.
  std::filesystem::path path;
  /// See `source_of`.
  std::string source;
  /// False at a first look at a folder, which has its small files and no weight files yet.
  bool has_headers = true;
  uint64_t bytes_to_download = 0;
};

/// Throws an Error to refuse the checkpoint. It may be shown a first look before the whole outline.
using OutlineCheck = std::function<void(const Outline&)>;

/// The local folder of `model`, which is a folder or a Hugging Face name: `org/name`, optionally
/// followed by `@revision`. An existing folder wins over a name. What a name lacks in the Hugging
/// Face cache is downloaded, all from one commit. `org/name:quant` gives the path of a GGUF file,
/// which is downloaded whole whatever `needs` says; so does a repository that has only such files.
/// No weights are downloaded unless the disk has room for all, and `check` passes.
std::filesystem::path resolve_checkpoint(std::string_view model, Needs needs,
                                         const OutlineCheck& check = {});

/// Shows `check` what `resolve_checkpoint` would give, and downloads no weights.
void preview_checkpoint(std::string_view model, Needs needs, const OutlineCheck& check);

/// The folder or GGUF file that the file `program` records as its `source`. A program that was
/// moved together with its checkpoint finds it in its own folder.
std::filesystem::path resolve_source(const std::filesystem::path& program,
                                     const std::string& source, Needs needs);

/// What a program records as its source, for the `checkpoint` that `model` resolved to: a name with
/// its commit, or an absolute path.
std::string source_of(std::string_view model, const std::filesystem::path& checkpoint);

}  // namespace reprise
