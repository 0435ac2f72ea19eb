#include <set>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "runtime/cache/disk/folder_store.h"
#include "runtime/cache/disk/identity.h"
#include "runtime/cache/disk/index.h"
#include "runtime/support/log.h"
#include "tools/commands.h"
#include "tools/output.h"

namespace reprise {
namespace {

disk::Index index_of(const disk::BlobStore& store, bool checks_payloads) {
  disk::Index index;
  for (disk::Listed& listed : disk::list_entries(store, checks_payloads))
    index.add(std::move(listed));
  return index;
}

void show(const disk::Listed& entry, const std::string& problem, bool as_json) {
  OrderedJson fields = {{"file", entry.name}, {"bytes", entry.bytes}};
  std::string line =
      text("{} {:>13} bytes", entry.name, grouped(static_cast<int64_t>(entry.bytes)));
  if (entry.envelope) {
    fields.update({{"kind", disk::kKindNames[static_cast<size_t>(entry.envelope->kind)]},
                   {"start", entry.envelope->start},
                   {"end", entry.envelope->end()}});
    line +=
        text(", tokens {} to {}", grouped(entry.envelope->start), grouped(entry.envelope->end()));
  }
  for (const auto& [name, value] : entry.identity) {
    fields["identity"][name] = value;
    if (name == "weights" || name == "kv_format" || name == "device")
      line += ", " + printable(value);
  }
  if (!problem.empty()) {
    fields["problem"] = problem;
    line += ": " + problem;
  }
  print(as_json ? as_line(fields) : line + '\n');
}

/// Returns whether every entry is sound.
bool report(const disk::Index& index, bool shows_all, bool as_json) {
  const std::vector<std::string> names = index.orphans();
  const std::set<std::string> orphans(names.begin(), names.end());
  int64_t problems = 0;
  for (const disk::Listed& entry : index.entries()) {
    const std::string problem = orphans.contains(entry.name)
                                    ? "the pages or the state before it are missing"
                                    : entry.problem;
    problems += problem.empty() ? 0 : 1;
    if (shows_all || !problem.empty()) show(entry, problem, as_json);
  }
  log_info(text("{} entries take {}; {} cannot be used", grouped(std::ssize(index.entries())),
                mebibytes(index.bytes()), grouped(problems)));
  return problems == 0;
}

void prune(const disk::Folder& folder, disk::Index index, const disk::Quota& quota) {
  const auto before = std::ssize(index.entries());
  const auto remove = [&](const std::string& name) {
    within((folder.path() / name).string(), [&] { folder.remove(name); });
    index.remove(name);
  };
  // An entry that cannot be read just now may be the one that others need.
  const bool knows_all = std::ranges::none_of(index.entries(), &disk::Listed::is_unavailable);
  std::vector<std::string> useless = knows_all ? index.orphans() : std::vector<std::string>();
  for (const disk::Listed& entry : index.entries()) {
    if (entry.is_damaged()) useless.push_back(entry.name);
  }
  std::ranges::for_each(useless, remove);
  while (!index.is_within(quota)) remove(std::string(index.entries().front().name));
  log_info(text("removed {} entries; {} take {}", grouped(before - std::ssize(index.entries())),
                grouped(std::ssize(index.entries())), mebibytes(index.bytes())));
}

}  // namespace

int execute(const CacheCommand& command) {
  if (!command.cache.remote.empty()) return tend_bucket(command);
  disk::FolderStore store({command.cache.folder, /*creates=*/false});
  disk::Folder& folder = store.folder();
  if (command.action == "ls") {
    report(index_of(store, false), true, command.json);
    return 0;
  }
  if (command.action == "verify") return report(index_of(store, true), false, command.json) ? 0 : 1;
  if (!folder.lock()) fail("another process is using the cache folder {}", folder.path().string());
  folder.remove_drafts();
  if (command.action == "prune") {
    const uint64_t bytes = command.cache.disk_bytes.value_or(UINT64_MAX);
    prune(folder, index_of(store, true),
          {bytes - std::min(bytes, disk::kHashesBytes),
           command.cache.disk_entries.value_or(INT64_MAX)});
  } else {
    prune(folder, index_of(store, false), {0, 0});
    folder.remove(disk::Folder::kHashesName);
  }
  return 0;
}

}  // namespace reprise
