// `reprise cache` on a shared tier. Replicas may use the bucket meanwhile: what vanishes under one
// costs it a prefill.

#include <map>
#include <sstream>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "runtime/cache/shared/s3_store.h"
#include "runtime/cache/shared/shared_tier.h"
#include "runtime/support/log.h"
#include "tools/commands.h"
#include "tools/output.h"

namespace reprise {
namespace {

using shared::ObjectHead;
using shared::ObjectKind;

struct BucketObject : shared::ListedObject {
  /// Absent for an identity, and for an object with a problem of its own.
  std::optional<ObjectHead> head;
  /// An identity's text.
  std::string contents;
  std::string problem;
  /// A later release wrote it.
  bool is_newer = false;
  /// When the latest object that needs it was written.
  std::string needed;

  std::string folder() const { return name.substr(0, name.find('/') + 1); }
};

class BucketUpkeep {
 public:
  explicit BucketUpkeep(const std::string& address) : bucket_(shared::S3Settings(address)) {
    std::vector<shared::ListedObject> listed;
    std::string position;
    do {
      patient_.persist(kNever, [&](auto deadline) { bucket_.list(position, listed, deadline); });
    } while (!position.empty());
    for (shared::ListedObject& object : listed) {
      if (shared::is_object_name(object.name)) objects_.push_back({std::move(object)});
    }
  }

  /// Reads the heads, or with `checks_payloads` every byte, and orders the objects.
  void read(bool checks_payloads) {
    constexpr size_t kLongestIdentity = 1 << 16;
    crew_.for_each(objects_.size(), [&](size_t index, int32_t) {
      BucketObject& object = objects_[index];
      const size_t most = object.name.ends_with(shared::kIdentityName) ? kLongestIdentity
                          : checks_payloads                            ? shared::kMaxObjectBytes
                                                                       : sizeof(ObjectHead);
      std::vector<std::byte> bytes(std::min<uint64_t>(most, object.bytes));
      bytes.resize(std::min(patient_.get(object.name, bytes, kNever).value_or(0), bytes.size()));
      examine(object, bytes, checks_payloads);
    });
    link();
  }

  /// Returns whether every object is sound.
  bool report(bool shows_all, bool as_json) const {
    for (const BucketObject& object : objects_) {
      if (shows_all || !object.problem.empty()) show(object, as_json);
    }
    const int64_t problems =
        std::ranges::count_if(objects_, [](const BucketObject& it) { return !it.problem.empty(); });
    log_info(text("{} objects take {}; {} cannot be used", grouped(std::ssize(objects_)),
                  mebibytes(total_bytes()), grouped(problems)));
    return problems == 0;
  }

  void prune(uint64_t most_bytes, int64_t most_objects) {
    const auto sound = std::ranges::stable_partition(
        objects_, [](const BucketObject& it) { return !it.problem.empty() && !it.is_newer; });
    uint64_t bytes = total_bytes();
    auto kept = objects_.begin();
    while (kept != objects_.end() &&
           (kept < sound.begin() || bytes > most_bytes || objects_.end() - kept > most_objects))
      bytes -= kept++->bytes;
    crew_.for_each(kept - objects_.begin(), [&](size_t index, int32_t) {
      patient_.persist(kNever,
                       [&](auto deadline) { bucket_.remove(objects_[index].name, deadline); });
    });
    log_info(text("removed {} objects; {} take {}", grouped(kept - objects_.begin()),
                  grouped(objects_.end() - kept), mebibytes(bytes)));
  }

 private:
  static constexpr shared::Clock::time_point kNever = shared::Clock::time_point::max();

  static void examine(BucketObject& object, std::span<const std::byte> bytes, bool is_whole) {
    if (object.name.ends_with(shared::kIdentityName)) {
      object.contents.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
      return;
    }
    try {
      const ObjectHead head = is_whole ? shared::checked_head_of(bytes) : shared::head_of(bytes);
      if (object.folder() + head.name() != object.name) fail("it has another object's name");
      if (object.bytes != sizeof(head) + head.piece_bytes()) fail("it has the wrong size");
      object.head = head;
    } catch (const Error& error) {
      object.problem = error.what();
      object.is_newer = dynamic_cast<const disk::NewerFormat*>(&error) != nullptr;
    }
  }

  // A system prompt is written first and needed longest, so an object counts as new as the latest
  // that needs it. The oldest then come first, and of equals the deepest.
  void link() {
    const auto depth = [](const BucketObject& it) {
      return it.head ? std::pair(it.head->end, it.head->kind) : std::pair(0, ObjectKind::kPage);
    };
    std::ranges::stable_sort(objects_, {}, depth);
    using Entry = std::pair<ObjectKind, disk::Key>;
    std::map<Entry, uint32_t> pieces;
    for (const BucketObject& object : objects_) {
      if (object.head) ++pieces[{object.head->kind, object.head->key}];
    }
    std::map<Entry, std::string> needed;
    for (BucketObject& object : objects_) {
      if (!object.head) continue;
      const ObjectHead& head = *object.head;
      const bool is_first = head.kind == ObjectKind::kPage && head.end == kPageRows;
      if (pieces[{head.kind, head.key}] == head.pieces() &&
          (is_first || needed.contains({ObjectKind::kPage, head.needs}))) {
        needed[{head.kind, head.key}] = std::max(needed[{head.kind, head.key}], object.written);
      } else {
        object.problem = "another piece of it, or a page before it, is missing";
      }
    }
    std::map<std::string, std::string> latest_in_folder;
    std::ranges::reverse(objects_);
    for (BucketObject& object : objects_) {
      std::string& latest = latest_in_folder[object.folder()];
      latest = std::max(latest, object.written);
      object.needed = object.head ? needed[{object.head->kind, object.head->key}] : latest;
      if (!object.head) continue;
      std::string& before = needed[{ObjectKind::kPage, object.head->needs}];
      before = std::max(before, object.needed);
    }
    std::ranges::stable_sort(objects_, {}, &BucketObject::needed);
  }

  static void show(const BucketObject& object, bool as_json) {
    OrderedJson fields = {
        {"object", object.name}, {"bytes", object.bytes}, {"written", object.written}};
    std::string line =
        text("{} {:>9} bytes", object.name, grouped(static_cast<int64_t>(object.bytes)));
    if (object.head) {
      fields.update({{"kind", shared::kObjectKindNames[static_cast<size_t>(object.head->kind)]},
                     {"end", object.head->end}});
      line += text(", up to token {}", grouped(object.head->end));
    }
    std::istringstream identity(object.contents);
    for (std::string name, value;
         std::getline(identity, name, ':') && std::getline(identity >> std::ws, value);) {
      fields["identity"][name] = value;
      line += text("\n  {}: {}", printable(name), printable(value));
    }
    if (!object.problem.empty()) {
      fields["problem"] = object.problem;
      line += ": " + object.problem;
    }
    print(as_json ? as_line(fields) : line + '\n');
  }

  uint64_t total_bytes() const {
    uint64_t bytes = 0;
    for (const BucketObject& object : objects_) bytes += object.bytes;
    return bytes;
  }

  shared::S3Store bucket_;
  shared::PatientStore patient_{bucket_, std::chrono::seconds(20)};
  std::vector<BucketObject> objects_;
  shared::Crew crew_{shared::kRestoreLanes};
};

}  // namespace

int tend_bucket(const CacheCommand& command) {
  try {
    BucketUpkeep bucket(command.cache.remote);
    if (command.action == "clear") {
      bucket.prune(0, 0);
      return 0;
    }
    bucket.read(/*checks_payloads=*/command.action != "ls");
    if (command.action != "prune")
      return bucket.report(command.action == "ls", command.json) || command.action == "ls" ? 0 : 1;
    bucket.prune(command.cache.disk_bytes.value_or(UINT64_MAX),
                 command.cache.disk_entries.value_or(INT64_MAX));
    return 0;
  } catch (const Unavailable& error) {
    fail("cannot use {}: {}", command.cache.remote, error.what());
  }
}

}  // namespace reprise
