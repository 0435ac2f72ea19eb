#include "models/hub/hub.h"

#include <functional>
#include <optional>
#include <set>
#include <string>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/hub/cache.h"
#include "models/hub/download.h"
#include "models/hub/gguf_choice.h"
#include "models/hub/names.h"
#include "runtime/support/json.h"
#include "runtime/support/log.h"

namespace reprise {
namespace hub {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConfig = "config.json";
constexpr const char* kTokenizer = "tokenizer.json";
constexpr const char* kWeights = "model.safetensors";
constexpr const char* kIndex = "model.safetensors.index.json";

std::set<std::string> shard_names(const fs::path& index_path) {
  constexpr size_t kMaxIndexBytes = size_t{64} << 20;
  const Json index = read_json_object(index_path, kMaxIndexBytes);
  const auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object() || map->empty()) {
    fail("{} has no weight_map from tensors to files", index_path.string());
  }
  std::set<std::string> names;
  for (const Json& shard : *map) {
    const auto* name = shard.get_ptr<const std::string*>();
    if (name == nullptr || !is_plain_name(*name) || !name->ends_with(".safetensors")) {
      fail("{} names the shard {}; expected a .safetensors file beside it", index_path.string(),
           printable(shard.dump()));
    }
    names.insert(*name);
  }
  return names;
}

class Resolver {
 public:
  Resolver(ModelName name, Needs needs)
      : name_(std::move(name)), needs_(needs), cache_(settings_.cache, name_.repository) {}

  fs::path resolve() {
    if (settings_.offline) return offline();
    const bool is_cached = is_complete_in_cache();
    try {
      // With a copy at hand, a hub that is down is not worth waiting for.
      return online(/*patient=*/!is_cached);
    } catch (const Unavailable& error) {
      if (!is_cached) throw;
      log_warning(text("using the cached copy of {}, since {}", name_.repository, error.what()));
      return offline();
    }
  }

 private:
  /// Whether a file is in the snapshot, after whatever it does to get it there.
  using Obtain = std::function<bool(const std::string& name)>;

  /// Goes through the files that are needed, and names the first one that it cannot do without.
  /// Optional files come first, so that a download that was cut short never looks complete.
  std::optional<std::string> first_lacking(const std::string& commit, const Obtain& obtain) const {
    if (needs_.config) {
      obtain("generation_config.json");
      if (!obtain(kConfig)) return kConfig;
    }
    if (needs_.text) {
      for (const char* name : {"tokenizer_config.json", "special_tokens_map.json",
                               "chat_template.jinja", "chat_template.json"}) {
        obtain(name);
      }
      if (!obtain(kTokenizer)) return kTokenizer;
    }
    if (!needs_.weights || cache_.has(commit, kWeights)) return std::nullopt;
    if (!cache_.has(commit, kIndex) && obtain(kWeights)) return std::nullopt;
    if (!obtain(kIndex)) return text("{} or {}", kWeights, kIndex);
    for (const std::string& shard : shard_names(cache_.snapshot(commit) / kIndex)) {
      if (!obtain(shard)) return shard;
    }
    return std::nullopt;
  }

  fs::path cached_gguf(const std::string& commit) const {
    return cache_.snapshot(commit) / choose_gguf(name_, cache_.files(commit)).front();
  }

  std::optional<std::string> first_uncached(const std::string& commit) const {
    if (!name_.quant.empty()) {
      try {
        cached_gguf(commit);
        return std::nullopt;
      } catch (const Error&) {
        return "single, complete GGUF file in " + name_.quant;
      }
    }
    return first_lacking(commit, [&](const std::string& name) { return cache_.has(commit, name); });
  }

  bool is_complete_in_cache() const {
    const std::optional<std::string> commit = cache_.commit_of(name_.revision);
    try {
      return commit && !first_uncached(*commit);
    } catch (const Error&) {
      return false;  // A faulty index, which a newer commit may have mended.
    }
  }

  fs::path offline() const {
    const std::optional<std::string> commit = cache_.commit_of(name_.revision);
    if (!commit) {
      fail("{}@{} is neither a folder here nor in the cache {}, and HF_HUB_OFFLINE is set",
           name_.repository, name_.revision, settings_.cache.string());
    }
    if (const auto lacking = first_uncached(*commit)) {
      fail("the cache {} has no {} of {}, and HF_HUB_OFFLINE is set", settings_.cache.string(),
           *lacking, name_.repository);
    }
    return name_.quant.empty() ? cache_.snapshot(*commit) : cached_gguf(*commit);
  }

  fs::path online(bool patient) const {
    Remote remote(settings_, name_.repository);
    if (!name_.quant.empty()) return online_gguf(remote, patient);
    const std::string commit =
        is_commit(name_.revision) ? name_.revision : latest_commit(remote, patient);
    const auto lacking = first_lacking(commit, [&](const std::string& name) {
      if (cache_.has(commit, name)) return true;
      if (cache_.is_known_missing(commit, name)) return false;
      const RemoteFile file = describe(remote, commit, name, patient);
      if (file.exists) store(remote, file);
      if (!file.exists && file.commit == commit) cache_.note_missing(commit, name);
      return file.exists;
    });
    if (lacking) fail("{} has no {}", name_.repository, *lacking);
    // Last, so that the earlier commit stays usable until this one is whole.
    cache_.note_commit(name_.revision, commit);
    return cache_.snapshot(commit);
  }

  fs::path online_gguf(Remote& remote, bool patient) const {
    if (is_commit(name_.revision) && !first_uncached(name_.revision))
      return cached_gguf(name_.revision);
    const Listing listing = ask(patient, [&] { return remote.list(name_.revision); });
    const std::vector<std::string> parts = choose_gguf(name_, listing.files);
    for (const std::string& part : parts) {
      if (cache_.has(listing.commit, part)) continue;
      const RemoteFile file = describe(remote, listing.commit, part, patient);
      if (!file.exists) fail("{} has no {}", name_.repository, part);
      store(remote, file);
    }
    cache_.note_commit(name_.revision, listing.commit);
    return cache_.snapshot(listing.commit) / parts.front();
  }

  std::string latest_commit(Remote& remote, bool patient) const {
    const char* probe = needs_.text && !needs_.config ? kTokenizer : kConfig;
    const RemoteFile file = describe(remote, name_.revision, probe, patient);
    if (file.commit.empty()) {
      throw Unavailable(
          text("{}@{} is neither a folder here nor a repository with a {} on the hub; "
               "a GGUF file is named as in org/name:Q4_K_M",
               name_.repository, name_.revision, probe));
    }
    return file.commit;
  }

  RemoteFile describe(Remote& remote, const std::string& revision, const std::string& name,
                      bool patient) const {
    return ask(patient, [&] { return remote.describe(revision, name); });
  }

  template <typename Request>
  std::invoke_result_t<Request> ask(bool patient, const Request& request) const {
    for (Patience patience;;) {
      try {
        return request();
      } catch (const Interrupted& error) {
        if (!patient) throw;
        if (!patience.wait()) {
          fail("{} is neither a folder here nor complete in the cache, and {}", name_.repository,
               error.what());
        }
      }
    }
  }

  void store(Remote& remote, const RemoteFile& file) const {
    const FileLock lock(cache_.lock(file.etag), file.name);
    if (cache_.has(file.commit, file.name)) return;
    std::error_code absent;
    const uint64_t size = fs::file_size(cache_.blob(file.etag), absent);
    if (absent || size != file.size.value_or(size)) download(remote, file, cache_.blob(file.etag));
    cache_.link(file.commit, file.name, file.etag);
  }

  Settings settings_ = Settings::from_environment();
  ModelName name_;
  Needs needs_;
  RepositoryCache cache_;
};

}  // namespace
}  // namespace hub

std::filesystem::path resolve_checkpoint(std::string_view model, Needs needs) {
  std::error_code cause;
  const std::filesystem::file_status status = std::filesystem::status(model, cause);
  if (is_directory(status)) return model;
  const std::string shown = hub::printable(model);
  const bool is_gguf = model.ends_with(".gguf");
  if (is_gguf && exists(status)) return model;
  if (exists(status)) fail("{} is a file; give the folder that holds the checkpoint", shown);
  const std::optional<hub::ModelName> name = hub::ModelName::parse(model);
  if (is_gguf && (!name || name->quant.empty())) fail("cannot open {}: {}", shown, cause.message());
  if (!name) {
    fail("\"{}\" is neither a folder ({}) nor a Hugging Face name (org/name or org/name@revision)",
         shown, cause.message());
  }
  try {
    return hub::Resolver(*name, needs).resolve();
  } catch (const std::filesystem::filesystem_error& error) {
    fail("cannot write {}: {}; HF_HUB_CACHE moves the cache", error.path1().string(),
         error.code().message());
  }
}

std::string source_of(std::string_view model, const std::filesystem::path& checkpoint) {
  namespace fs = std::filesystem;
  if (checkpoint == model) {
    if (fs::is_directory(checkpoint)) return fs::canonical(checkpoint);
    // A link keeps its name, which says that it is a GGUF file and how its parts are called.
    return fs::canonical(fs::absolute(checkpoint).parent_path()) / checkpoint.filename();
  }
  fs::path snapshot = checkpoint;
  while (snapshot.has_relative_path() && !hub::is_commit(snapshot.filename().string()))
    snapshot = snapshot.parent_path();
  return text("{}@{}", model.substr(0, model.find('@')), snapshot.filename().string());
}

std::filesystem::path resolve_source(const std::filesystem::path& program,
                                     const std::string& source, Needs needs) {
  if (!source.starts_with('/')) return resolve_checkpoint(source, needs);
  std::error_code ignored;
  if (std::filesystem::exists(source, ignored)) return source;
  std::filesystem::path beside = std::filesystem::absolute(program).parent_path();
  if (source.ends_with(".gguf")) {
    const std::filesystem::path moved = beside / std::filesystem::path(source).filename();
    if (std::filesystem::exists(moved, ignored)) return moved;
  }
  if (needs.weights && !std::filesystem::exists(beside / "config.json", ignored)) {
    fail("{} was compiled from {}, which is gone, and {} holds no checkpoint", program.string(),
         source, beside.string());
  }
  return beside;
}

}  // namespace reprise
