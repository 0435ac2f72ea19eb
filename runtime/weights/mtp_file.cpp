#include "runtime/weights/mtp_file.h"

#include <algorithm>
#include <ranges>

#include "kernels/support/format.h"

namespace reprise {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMtpPrefix = "mtp-";

/// The nearest comes first.
std::vector<fs::path> folders_around(const fs::path& model) {
  std::error_code ignored;
  std::vector<fs::path> folders = {fs::absolute(model, ignored).lexically_normal().parent_path()};
  while (folders.back().parent_path().filename() != "snapshots") {
    if (!folders.back().has_relative_path()) return {folders.front()};
    folders.push_back(folders.back().parent_path());
  }
  return folders;
}

/// A name that starts like the model's is of the same model, and then of the same encoding.
std::vector<fs::path> mtp_files_in(const fs::path& folder, std::string_view model_name) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator file(folder, error); file != fs::end(file); file.increment(error)) {
    const fs::path& path = file->path();
    if (path.filename().string().starts_with(kMtpPrefix) && path.extension() == ".gguf")
      files.push_back(path);
  }
  std::ranges::sort(files);
  std::ranges::stable_sort(files, std::greater<>(), [&](const fs::path& path) {
    const std::string name = path.filename().string().substr(kMtpPrefix.size());
    return std::ranges::mismatch(name, model_name).in1 - name.begin();
  });
  return files;
}

void require_same_sizes(const JsonFields& model, const JsonFields& mtp) {
  const char* const kArchitecture = "general.architecture";
  const std::string name = model.string(kArchitecture);
  if (mtp.string(kArchitecture) != name)
    mtp.refuse(kArchitecture, "the model's is " + printable(name));
  for (const char* size : {"embedding_length", "feed_forward_length", "attention.head_count"}) {
    const std::string key = text("{}.{}", name, size);
    // A mixture may have only the sizes of its experts.
    if (!model.has(key) && !mtp.has(key)) continue;
    if (const int64_t own = model.integer(key, 1, INT32_MAX); mtp.integer(key, 1, INT32_MAX) != own)
      mtp.refuse(key, text("the model's is {}", own));
  }
  const std::string blocks = name + ".block_count";
  const std::string mtp_layers = name + ".nextn_predict_layers";
  const int64_t layers =
      model.integer(blocks, 1, INT32_MAX) - model.integer(mtp_layers, 0, INT32_MAX, 0);
  if (mtp.integer(blocks, 1, INT32_MAX) - mtp.integer(mtp_layers, 1, INT32_MAX) != layers)
    mtp.refuse(blocks, text("the model has {} layers before its MTP layers", layers));
}

}  // namespace

MtpFileSearch find_mtp_file(const GgufFiles& model) {
  MtpFileSearch search;
  const fs::path& path = model.paths.front();
  for (const fs::path& folder : folders_around(path)) {
    for (const fs::path& file : mtp_files_in(folder, path.filename().string())) {
      try {
        require_same_sizes(model.first.contents.fields(), GgufFile(file).contents.fields());
        search.found = file;
        return search;
      } catch (const Error& error) {
        search.rejections.emplace_back(error.what());
      }
    }
  }
  return search;
}

}  // namespace reprise
