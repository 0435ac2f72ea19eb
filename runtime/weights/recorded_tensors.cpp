#include "runtime/weights/recorded_tensors.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <numeric>
#include <system_error>
#include <thread>

#include "kernels/support/format.h"
#include "runtime/program/weight_encodings.h"
#include "runtime/weights/mtp_file.h"
#include "runtime/weights/quantised_matrix.h"
#include "runtime/weights/row_ranges.h"

namespace reprise {
namespace {

/// More threads than this only wait for memory or for the disk.
constexpr size_t kMaxHashThreads = 16;

std::string_view spelling_of(rpx::StoredType type) {
  if (type == rpx::StoredType::Bf16) return "BF16";
  if (type == rpx::StoredType::Fp16) return "F16";
  return type == rpx::StoredType::Fp32 ? "F32" : rpx::EnumNameStoredType(type);
}

[[noreturn]] void refuse(const CheckpointTensors& checkpoint, const rpx::Tensor& record,
                         std::string_view change) {
  fail("{}: tensor {} has changed since the program was compiled ({}); compile the model again",
       checkpoint.path().string(), record.name()->string_view(), change);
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

Interleave order_of(const rpx::Interleave* order) {
  if (order == nullptr) return {};
  return {static_cast<int32_t>(order->first()), static_cast<int32_t>(order->run()),
          static_cast<int32_t>(order->groups()), static_cast<int32_t>(order->members())};
}

std::optional<Quantisation> quantisation_of(const rpx::Quantisation* stored) {
  static_assert(static_cast<CodeLayout>(rpx::CodeLayout::MAX) == CodeLayout::kNvfp4Blocks);
  static_assert(static_cast<ZeroPoint>(rpx::ZeroPoint::MAX) == ZeroPoint::kStoredLessOne);
  if (stored == nullptr) return std::nullopt;
  return Quantisation{.layout = static_cast<CodeLayout>(stored->layout()),
                      .bits = static_cast<int32_t>(stored->bits()),
                      .group_rows = static_cast<int32_t>(stored->group_rows()),
                      .group_columns = static_cast<int32_t>(stored->group_columns()),
                      .zero_point = static_cast<ZeroPoint>(stored->zero_point()),
                      .scales = stored->scales()->str(),
                      .zeros = stored->zeros()->str(),
                      .group_indices = stored->group_indices()->str(),
                      .tensor_scale = stored->tensor_scale()->str(),
                      .shuffled = stored->shuffled(),
                      .divides = stored->divides()};
}

Recipe recipe_of(const rpx::Recipe& recipe) {
  static_assert(static_cast<StoredAs>(rpx::StoredAs::MAX) == StoredAs::kNegatedExponential);
  return {recipe.source()->str(), order_of(recipe.row_order()), order_of(recipe.column_order()),
          static_cast<StoredAs>(recipe.stored_as()), quantisation_of(recipe.quantisation())};
}

/// Whether `shape` only regroups the dimensions before the last, which leaves every block whole.
bool can_reshape(const StoredTensor& tensor, std::span<const int64_t> shape) {
  const int64_t elements =
      std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  return !tensor.shape.empty() && tensor.shape.back() == shape.back() &&
         tensor.element_count() == elements;
}

StoredTensor find_recorded(const rpx::Tensor& record, const CheckpointTensors& checkpoint) {
  const rpx::Recipe* recipe = record.recipe();
  std::optional<StoredTensor> found = find_source(
      checkpoint.tensors(), (recipe != nullptr ? recipe->source() : record.name())->string_view());
  if (!found) refuse(checkpoint, record, "it is missing");
  const std::span shape(record.shape()->data(), record.shape()->size());
  if (recipe != nullptr && recipe->quantisation() != nullptr) {
    try {
      found = quantised_tensor(*found, recipe_of(*recipe), shape, checkpoint.tensors());
    } catch (const Error& error) {
      refuse(checkpoint, record, error.what());
    }
  }
  const std::string_view type = spelling_of(record.type());
  // The type comes first, since only a tensor of a known type has had its size checked.
  if (found->type != type || found->packing != weight_encoding_of(record.type()) ||
      !(recipe != nullptr ? can_reshape(*found, shape) : std::ranges::equal(found->shape, shape))) {
    refuse(checkpoint, record,
           text("it was {} {} and is {} {}", type, shape_text(shape), printable(found->type),
                shape_text(found->shape)));
  }
  StoredTensor tensor = *found;
  tensor.shape.assign(shape.begin(), shape.end());
  if (recipe != nullptr) tensor.recipe = recipe_of(*recipe);
  return tensor;
}

}  // namespace

CheckpointTensors open_recorded(const Program& program, const std::filesystem::path& path) {
  if (!is_gguf(path)) return CheckpointTensors(path);
  GgufFiles files(path);
  const auto is_elsewhere = [&](const rpx::Tensor* record) {
    if (record->recipe() == nullptr) return false;
    const std::string_view source = record->recipe()->source()->string_view();
    return !files.tensors.contains(RowRange::parse(source).value_or(RowRange{source}).name);
  };
  const auto& records = *program.root().tensors();
  if (std::any_of(records.begin(), records.end(), is_elsewhere)) {
    if (const std::optional<std::filesystem::path> mtp = find_mtp_file(files).found)
      files.add(GgufFiles(*mtp));
  }
  StoredTensors tensors = std::move(files.tensors);
  return {std::move(files), std::move(tensors)};
}

std::vector<StoredTensor> find_recorded_tensors(const Program& program,
                                                const CheckpointTensors& checkpoint) {
  std::vector<StoredTensor> tensors;
  for (const rpx::Tensor* record : *program.root().tensors())
    tensors.push_back(find_recorded(*record, checkpoint));
  return tensors;
}

void require_fingerprints(const Program& program, std::span<const StoredTensor> tensors,
                          const CheckpointTensors& checkpoint) {
  std::vector<const StoredTensor*> to_hash;
  for (uint32_t i = 0; i < tensors.size(); ++i) {
    if (program.root().tensors()->Get(i)->fingerprint().has_value()) to_hash.push_back(&tensors[i]);
  }
  const std::vector<uint64_t> fingerprints = fingerprints_of(to_hash);
  auto found = fingerprints.begin();
  for (const rpx::Tensor* record : *program.root().tensors()) {
    if (record->fingerprint().has_value() && *record->fingerprint() != *found++) {
      refuse(checkpoint, *record, "its values differ");
    }
  }
}

}  // namespace reprise
