#include "runtime/weights/recorded_tensors.h"

#include <algorithm>
#include <atomic>
#include <system_error>
#include <thread>

#include "kernels/support/format.h"
#include "runtime/program/program_generated.h"

namespace reprise {
namespace {

/// More threads than this only wait for memory or for the disk.
constexpr size_t kMaxHashThreads = 16;

std::string_view spelling_of(rpx::StoredType type) {
  if (type == rpx::StoredType::Bf16) return "BF16";
  if (type == rpx::StoredType::Fp16) return "F16";
  return type == rpx::StoredType::Fp32 ? "F32" : rpx::EnumNameStoredType(type);
}

[[noreturn]] void refuse(const std::filesystem::path& folder, const rpx::Tensor& record,
                         std::string_view change) {
  fail("{}: tensor {} has changed since the program was compiled ({}); compile the model again",
       folder.string(), record.name()->string_view(), change);
}

std::vector<uint64_t> fingerprints_of(const std::vector<const StoredTensor*>& tensors) {
  std::vector<uint64_t> results(tensors.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < tensors.size(); i = next++) results[i] = fingerprint(*tensors[i]);
  };
  const size_t threads =
      std::min({size_t{std::thread::hardware_concurrency()}, kMaxHashThreads, tensors.size()});
  std::vector<std::jthread> others;
  for (size_t i = 1; i < threads; ++i) {
    try {
      others.emplace_back(work);
    } catch (const std::system_error&) {
      break;  // The threads that did start share the work.
    }
  }
  work();
  others.clear();
  return results;
}

}  // namespace

std::vector<const StoredTensor*> find_recorded_tensors(const Program& program,
                                                       const CheckpointTensors& checkpoint,
                                                       const std::filesystem::path& folder) {
  std::vector<const StoredTensor*> tensors;
  for (const rpx::Tensor* record : *program.root().tensors()) {
    const std::span shape(record->shape()->data(), record->shape()->size());
    const std::string_view type = spelling_of(record->type());
    const StoredTensor* tensor = checkpoint.find(record->name()->string_view());
    if (tensor == nullptr) refuse(folder, *record, "it is missing");
    if (tensor->type != type || !std::ranges::equal(tensor->shape, shape)) {
      refuse(folder, *record,
             text("it was {} {} and is {} {}", type, shape_text(shape), printable(tensor->type),
                  shape_text(tensor->shape)));
    }
    tensors.push_back(&checkpoint.require(record->name()->string_view(), shape));
  }
  return tensors;
}

void require_fingerprints(const Program& program, const std::vector<const StoredTensor*>& tensors,
                          const std::filesystem::path& folder) {
  std::vector<const StoredTensor*> to_hash;
  for (uint32_t i = 0; i < tensors.size(); ++i) {
    if (program.root().tensors()->Get(i)->fingerprint().has_value()) to_hash.push_back(tensors[i]);
  }
  const std::vector<uint64_t> fingerprints = fingerprints_of(to_hash);
  auto found = fingerprints.begin();
  for (const rpx::Tensor* record : *program.root().tensors()) {
    if (record->fingerprint().has_value() && *record->fingerprint() != *found++) {
      refuse(folder, *record, "its values differ");
    }
  }
}

}  // namespace reprise
