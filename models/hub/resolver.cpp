#include "models/hub/resolver.h"

#include <algorithm>
#include <utility>

#include "kernels/support/format.h"
#include "models/hub/checkpoint_choice.h"
#include "models/hub/download.h"
#include "models/hub/gguf_choice.h"
#include "models/hub/outline_folder.h"
#include "models/hub/patience.h"
#include "runtime/support/log.h"

namespace reprise::hub {

namespace fs = std::filesystem;

Resolver::Resolver(ModelName name, Needs needs, OutlineCheck check)
    : name_(std::move(name)),
      needs_(needs),
      check_(std::move(check)),
      cache_(settings_.cache, name_.repository) {}

template <typename Request>
std::invoke_result_t<Request> Resolver::ask(const Request& request) const {
  for (Patience patience;;) {
    try {
      return request();
    } catch (const Interrupted& error) {
      if (!is_patient_) throw;
      if (!patience.wait(error)) {
        fail("{} is neither a folder here nor complete in the cache, and {}", name_.repository,
             patience.last_cause());
      }
    }
  }
}

fs::path Resolver::resolve() {
  const Selection selection = select(&Resolver::download_weights);
  return selection.path_in(cache_.snapshot(selection.commit));
}

void Resolver::preview() {
  const Selection selection = select(&Resolver::show_outline);
  if (!selection.to_download.empty()) return;
  FaultList faults;
  show(selection, cache_.snapshot(selection.commit), /*has_headers=*/true, faults);
  faults.raise();
}

Resolver::Selection Resolver::select(void (Resolver::*complete)(const Selection&)) {
  std::optional<Selection> cached;
  try {
    cached = select_cached();
  } catch (const Error& error) {
    if (settings_.offline) fail("{}, and HF_HUB_OFFLINE is set", error.what());
  }
  if (settings_.offline) return *cached;
  // A commit never changes, but its drafter may not have been wanted before.
  if (cached && is_commit(name_.revision) && !cached->gguf_file.empty() && !name_.quant.empty() &&
      (!needs_.drafter || choose_mtp(cached->gguf_file, cached->weights))) {
    return *cached;
  }
  is_patient_ = !cached;
  remote_.emplace(settings_, name_.repository);
  try {
    Selection selection = select_online();
    describe_weights(selection);
    (this->*complete)(selection);
    return selection;
  } catch (const Unavailable& error) {
    if (!cached) throw;
    log_warning(text("using the cached copy of {}, since {}", name_.repository, error.what()));
    return *cached;
  }
}

Resolver::Selection Resolver::select_cached() const {
  const std::optional<std::string> commit = cache_.commit_of(name_.revision);
  if (!commit) {
    fail("{}@{} is neither a folder here nor in the cache {}", name_.repository, name_.revision,
         settings_.cache.string());
  }
  std::string lacking = "single, complete GGUF file";
  if (name_.quant.empty()) {
    const auto has = [&](const std::string& name) { return cache_.has(*commit, name); };
    CheckpointChoice choice(needs_, cache_.snapshot(*commit), has, has);
    choice.faults.raise();
    std::ranges::remove_copy_if(choice.weights, std::back_inserter(choice.lacking), has);
    if (choice.lacking.empty()) return {.commit = *commit, .weights = choice.weights};
    lacking = choice.lacking.front();
  } else {
    lacking += " in " + name_.quant;
  }
  // A GGUF file must not stand in for safetensors that have merely not been downloaded.
  if (!name_.quant.empty() ||
      (cache_.is_known_missing(*commit, kWeights) && cache_.is_known_missing(*commit, kIndex))) {
    try {
      return select_gguf(*commit, cache_.files(*commit));
    } catch (const Error& error) {
      log_debug(error.what());
    }
  }
  fail("the cache {} has no {} of {}", settings_.cache.string(), lacking, name_.repository);
}

Resolver::Selection Resolver::select_online() {
  if (name_.quant.empty()) return select_checkpoint();
  const Listing listing = ask([&] { return remote_->list(name_.revision); });
  return select_gguf(listing.commit, listing.files);
}

Resolver::Selection Resolver::select_checkpoint() {
  const char* probe = needs_.text && !needs_.config ? kTokenizer : kConfig;
  const std::string commit =
      is_commit(name_.revision) ? name_.revision : describe(name_.revision, probe).commit;
  std::optional<CheckpointChoice> choice;
  if (!commit.empty()) {
    choice.emplace(
        needs_, cache_.snapshot(commit), [&](const auto& name) { return obtain(commit, name); },
        [&](const auto& name) { return exists(commit, name); });
  }
  if (!choice || !choice->lacking.empty()) {
    if (const std::optional<Listing> listing = listing_of_gguf_only()) {
      Selection selection = select_gguf(listing->commit, listing->files);
      if (!cache_.has(selection.commit, selection.gguf_file))
        log_info(text("{} has GGUF files; taking {}", name_.repository, selection.gguf_file));
      return selection;
    }
  }
  if (!choice) {
    throw Unavailable(
        text("{}@{} is neither a folder here nor a repository with a {} or GGUF files on the hub",
             name_.repository, name_.revision, probe));
  }

  Selection selection{.commit = commit, .weights = choice->weights};
  FaultList& faults = choice->faults;
  faults.reword(cache_.snapshot(commit), name_.repository);
  for (const std::string& name : choice->lacking)
    faults.add(Error(text("{} has no {}", name_.repository, name)));
  const auto has = [&](const std::string& name) { return cache_.has(commit, name); };
  // A large model has hundreds of shards, so what its config says is refused before they are asked
  // for.
  if (check_ && has(kConfig) && (!faults.empty() || !std::ranges::all_of(selection.weights, has)))
    show(selection, cache_.snapshot(commit), /*has_headers=*/false, faults);
  faults.raise();
  return selection;
}

Resolver::Selection Resolver::select_gguf(const std::string& commit,
                                          const std::vector<std::string>& files) const {
  const std::vector<std::string> parts = choose_gguf(name_, files);
  Selection selection{commit, parts.front(), parts};
  if (const auto mtp = needs_.drafter ? choose_mtp(parts.front(), files) : std::nullopt)
    selection.weights.push_back(*mtp);
  if (const auto tower = needs_.vision ? choose_mmproj(parts.front(), files) : std::nullopt)
    selection.weights.push_back(*tower);
  return selection;
}

std::optional<Listing> Resolver::listing_of_gguf_only() {
  Listing listing;
  try {
    listing = ask([&] { return remote_->list(name_.revision); });
  } catch (const Interrupted&) {
    throw;
  } catch (const Unavailable& error) {
    log_debug(error.what());  // Some mirrors serve files, and no lists.
    return std::nullopt;
  }
  const auto has = [&](const char* name) { return std::ranges::count(listing.files, name) > 0; };
  if (has(kWeights) || has(kIndex) || !has_gguf_model(listing.files)) return std::nullopt;
  for (const char* name : {kWeights, kIndex}) cache_.note_missing(listing.commit, name);
  return listing;
}

void Resolver::describe_weights(Selection& selection) {
  FaultList faults;
  for (const std::string& name : selection.weights) {
    if (cache_.has(selection.commit, name)) continue;
    if (exists(selection.commit, name)) {
      selection.to_download.push_back(describe(selection.commit, name));
    } else {
      faults.add(Error(text("{} has no {}", name_.repository, name)));
    }
  }
  faults.raise();
}

void Resolver::download_weights(const Selection& selection) {
  FaultList faults;
  try {
    if (check_) show_outline(selection);
  } catch (const NoOutline& error) {
    log_warning(
        text("{} is checked only after its download, since {}", name_.repository, error.what()));
  } catch (const Unavailable&) {
    throw;
  } catch (const Error& error) {
    faults.add(error);
  }
  faults.note([&] { require_room(cache_, selection.to_download); });
  faults.raise();
  for (const RemoteFile& file : selection.to_download) store(file);
  // Last, so that the earlier commit stays usable until this one is whole.
  cache_.note_commit(name_.revision, selection.commit);
}

void Resolver::show_outline(const Selection& selection) {
  if (selection.to_download.empty()) return;
  const OutlineFolder folder(selection.commit);
  for (const std::string& name : cache_.files(selection.commit)) {
    // Another process may have finished one meanwhile, and nothing may be written through a link.
    if (std::ranges::count(selection.to_download, name, &RemoteFile::name) == 0)
      folder.link(name, cache_.snapshot(selection.commit) / name);
  }
  for (const RemoteFile& file : selection.to_download) folder.add_header(*remote_, file);
  FaultList faults;
  show(selection, folder.path(), /*has_headers=*/true, faults);
  faults.raise();
}

void Resolver::show(const Selection& selection, const fs::path& folder, bool has_headers,
                    FaultList& faults) const {
  const Outline outline{
      .path = selection.path_in(folder),
      .source = name_.pinned(selection.commit, fs::path(selection.gguf_file).filename()),
      .has_headers = has_headers,
      .bytes_to_download = bytes_to_download(cache_, selection.to_download)};
  faults.note([&] { check_(outline); });
  faults.reword(folder, name_.repository);
}

bool Resolver::obtain(const std::string& commit, const std::string& name) {
  if (cache_.has(commit, name)) return true;
  if (!exists(commit, name)) return false;
  store(describe(commit, name));
  return true;
}

bool Resolver::exists(const std::string& commit, const std::string& name) {
  if (cache_.is_known_missing(commit, name)) return false;
  const RemoteFile& file = describe(commit, name);
  if (!file.exists && file.commit == commit) cache_.note_missing(commit, name);
  return file.exists;
}

const RemoteFile& Resolver::describe(const std::string& revision, const std::string& name) {
  const std::pair key(revision, name);
  if (const auto known = described_.find(key); known != described_.end()) return known->second;
  return described_[key] = ask([&] { return remote_->describe(revision, name); });
}

void Resolver::store(const RemoteFile& file) {
  const FileLock lock(cache_.lock(file.etag), file.name);
  if (cache_.has(file.commit, file.name)) return;
  require_room(cache_, {&file, 1});
  std::error_code absent;
  const uint64_t size = fs::file_size(cache_.blob(file.etag), absent);
  if (absent || size != file.size.value_or(size)) download(*remote_, file, cache_.blob(file.etag));
  cache_.link(file.commit, file.name, file.etag);
}

}  // namespace reprise::hub
