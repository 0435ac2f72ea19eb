#include "runtime/cache/disk/identity.h"

#include <algorithm>
#include <chrono>
#include <set>

#include <sys/stat.h>

#include "kernels/support/format.h"
#include "runtime/program/digest.h"
#include "runtime/program/format1.h"
#include "runtime/program/mixers.h"
#include "runtime/program/weight_bytes.h"
#include "runtime/program/weight_encodings.h"
#include "runtime/support/log.h"
#include "runtime/weights/recorded_tensors.h"

namespace reprise::disk {
namespace {

std::string hash_of(std::span<const std::byte> bytes) { return text("{:016x}", hash_bytes(bytes)); }
std::string hash_of(std::string_view bytes) { return hash_of(std::as_bytes(std::span(bytes))); }

/// Lines of a file's inode, size and times, and its hash. The first line is the hash of the rest.
class RememberedHashes {
 public:
  explicit RememberedHashes(const Folder* folder) : folder_(folder) {
    if (folder == nullptr) return;
    try {
      const File file = folder->open(Folder::kHashesName);
      std::string all(std::min(file.size(), kHashesBytes), '\0');
      file.read(0, std::as_writable_bytes(std::span(all)));
      const size_t rest = std::min(all.find('\n'), all.size());
      if (all.substr(0, rest) == hash_of(all.substr(rest))) lines_ = all.substr(rest);
    } catch (const Error& error) {
      log_debug(text("no hashes of weights are remembered: {}", error.what()));
    }
  }

  std::string of(const std::filesystem::path& path) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) fail("cannot read {}", path.string());
    const std::string stamp = text("\n{} ", stamp_of(path));
    if (const size_t at = lines_.find(stamp); at != std::string::npos)
      return lines_.substr(at + stamp.size(), 2 * sizeof(uint64_t));
    // A file that changes again within a tick of the clock keeps its times.
    using namespace std::chrono;
    const bool is_settled =
        system_clock::now().time_since_epoch() >
        seconds(status.st_ctim.tv_sec) + nanoseconds(status.st_ctim.tv_nsec) + 20ms;
    log_debug(text("hashing {}", path.string()));
    std::string hash = hash_of(MappedFile(path).bytes());
    if (is_settled) lines_.insert(0, stamp + hash);
    has_changed_ |= is_settled;
    return hash;
  }

  void save() {
    if (!has_changed_ || folder_ == nullptr) return;
    while (lines_.size() + 2 * sizeof(uint64_t) > kHashesBytes) lines_.erase(lines_.rfind('\n'));
    const std::string all = hash_of(lines_) + lines_;
    try {
      // The old file goes first, since the quota has room for one.
      folder_->remove(Folder::kHashesName);
      folder_->publish(Folder::kHashesName,
                       [&](const File& file) { file.write(0, std::as_bytes(std::span(all))); });
    } catch (const Error& error) {
      log_debug(text("the hashes of the weights cannot be remembered: {}", error.what()));
    }
  }

 private:
  const Folder* folder_;
  std::string lines_;
  bool has_changed_ = false;
};

// Call it after hashing the file, so that a change during the hashing shows too.
void require_unchanged(const ModelSources& sources, const std::filesystem::path& file) {
  if (sources.stamps.has_changed(file)) fail("{} changed while the model loaded", file.string());
}

/// A config can give the same files other values. It is empty unless the checkpoint is quantised.
std::string quantisations_in(const rpx::Program& program) {
  std::string each;
  for (const rpx::Tensor* tensor : *program.tensors()) {
    const rpx::Quantisation* it = tensor->recipe() ? tensor->recipe()->quantisation() : nullptr;
    if (it == nullptr) continue;
    each += text("{} {} {} {} {} {} {} ", rpx::EnumNameCodeLayout(it->layout()), it->bits(),
                 it->group_rows(), it->group_columns(), rpx::EnumNameZeroPoint(it->zero_point()),
                 it->shuffled(), it->divides());
    for (const auto* name : {it->scales(), it->zeros(), it->group_indices(), it->tensor_scale()})
      each += text("{} ", name->string_view());
  }
  return each;
}

std::string weights_of(const Program& program, const ModelSources& sources, const Folder* folder) {
  if (program.root().random_weights()) return "random";
  RememberedHashes hashes(folder);
  std::string all;
  for (const CheckpointTensors tensors = open_recorded(program, sources.checkpoint);
       const std::filesystem::path& path : tensors.paths()) {
    all += hashes.of(path);
    require_unchanged(sources, path);
  }
  hashes.save();
  return hash_of(all + quantisations_in(program.root()));
}

/// It is empty where all matrices are bf16.
std::string encodings_in(const rpx::Program& program) {
  std::string each;
  std::set<WeightEncoding> used;
  for (const rpx::Weight* weight : *program.weights()) {
    for (const WeightEncoding encoding : encodings_of(*weight)) {
      each += text("{} ", name_of(encoding));
      if (encoding != WeightEncoding::kBf16) used.insert(encoding);
    }
  }
  std::string names;
  for (const WeightEncoding encoding : used) names += text(" {}", name_of(encoding));
  return names.empty() ? "" : text(" in{} ({})", names, hash_of(each));
}

/// A GGUF file holds its tokenizer, so there the hash of the weights covers it.
std::string tokenizer_of(const ModelSources& sources) {
  const std::filesystem::path path = sources.checkpoint / "tokenizer.json";
  std::string hash = is_listed(path) ? hash_of(MappedFile(path).bytes()) : "none";
  require_unchanged(sources, path);
  return hash;
}

std::string geometry_of(const Program& program) {
  std::string tensors;
  for (const rpx::Tensor* tensor : *program.root().tensors())
    tensors +=
        text("{} {} {} {} ", tensor->name()->string_view(),
             hash_of(std::as_bytes(std::span(tensor->shape()->data(), tensor->shape()->size()))),
             tensor->random_low(), tensor->random_high());
  const auto [gdn_layers, gdn, attention_layers, attention, drafter] = mixers_of(program);
  return text("{}: {} x {}/{} linear, {} x {}/{} x {} attention, {} wide, tensors {}",
              program.root().architecture()->string_view(), gdn_layers, gdn.key_heads,
              gdn.value_heads, attention_layers, attention.query_heads, attention.kv_heads,
              attention.head_size, program.geometry().hidden, hash_of(tensors));
}

/// The rotations, and the other numbers that a config sets, spelled as the first release did.
std::pair<std::string, std::string> constants_of(const Program& program) {
  std::string rope;
  std::string others;
  const Stage& trunk = *program.computation().stage(kTrunk);
  for (const Operation& operation : trunk.operations) {
    const OperationView op = program.view(trunk, operation);
    const OperationKind* kind = operation.kind;
    if (kind == &operations::rms_norm || kind == &operations::add_norm)
      others += text("n {} {} ", op.number("offset"), op.number("epsilon"));
    if (kind == &operations::gated_norm) others += text("g {} ", op.number("epsilon"));
    if (kind == &operations::attention) others += text("a {} ", op.number("scale"));
    if (kind != &operations::rope_append) continue;
    others += text("r {} {} ", op.number("offset"), op.number("epsilon"));
    const std::vector<double>& exact = op.attribute("frequencies").values;
    const std::vector<float> frequencies(exact.begin(), exact.end());
    rope += text("{} {} ", op.number("scale"), hash_of(std::as_bytes(std::span(frequencies))));
  }
  return {hash_of(rope), hash_of(others)};
}

}  // namespace

Identity identity_of(const Program& program, const Device& device, const ModelSources& sources,
                     const Folder* folder) {
  const auto [rope, constants] = constants_of(program);
  Identity identity = {
      {"weights", weights_of(program, sources, folder) + encodings_in(program.root())},
      {"tokenizer", tokenizer_of(sources)},
      {"template", hash_of(sources.chat_template)},
      {"geometry", geometry_of(program)},
      {"kv_format", name_of(mixers_of(program).attention.kv)},
      {"rope", rope},
      {"constants", constants},
      {"device", device.arithmetic()},
      {"numerics", std::to_string(kNumericsVersion)},
      {"operations", text("{:016x}", digest_of(program))}};
  // With bf16 the field is absent, as it is in the entries of earlier releases.
  if (std::string narrow = narrow_products_of(program, device.activations()); !narrow.empty())
    identity.insert(identity.end() - 1, {"activations", std::move(narrow)});
  return identity;
}

Identity released_identity_of(const Program& program, const Identity& identity) {
  const auto& weights = *program.root().weights();
  const auto has_groups = [](const rpx::Weight* weight) { return weight->groups() > 1; };
  if (!fits_format1(program.computation()) ||
      std::any_of(weights.begin(), weights.end(), has_groups))
    return {};
  return {identity.begin(),
          std::ranges::find(identity, "operations", &Identity::value_type::first)};
}

}  // namespace reprise::disk
