#include "runtime/program/weight_bytes.h"

#include "kernels/linear/packed_layout.h"
#include "kernels/support/format.h"
#include "runtime/program/weight_encodings.h"

namespace reprise {
namespace {

uint64_t bytes_in(WeightEncoding encoding, const rpx::Weight& matrix) {
  return codec_of(encoding).row_bytes(matrix.columns()) * matrix.rows();
}

uint64_t device_bytes_in(WeightEncoding encoding, const rpx::Weight& weight) {
  if (encoding == WeightEncoding::kBf16) return bytes_in(encoding, weight);
  const Matrix matrix{.rows = static_cast<int32_t>(weight.rows()),
                      .columns = static_cast<int32_t>(weight.columns()),
                      .encoding = encoding};
  return PackedLayout<1>(matrix).bytes(matrix);
}

}  // namespace

bool is_matrix(const rpx::Weight& weight) {
  return weight.kind() == rpx::WeightKind::Matrix || weight.kind() == rpx::WeightKind::GatedMatrix;
}

uint64_t bytes_of(const rpx::Weight& weight) {
  if (weight.kind() == rpx::WeightKind::Vector)
    return sizeof(float) * weight.rows() * weight.columns();
  const auto [first, second] = encodings_of(weight);
  return (bytes_in(first, weight) + bytes_in(second, weight)) / 2;
}

uint64_t weight_bytes_of(const Program& program) {
  uint64_t bytes = 0;
  for (const rpx::Weight* weight : *program.root().weights())
    bytes += weight->groups() * bytes_of(*weight);
  return bytes - table_bytes_of(program);
}

uint64_t table_bytes_of(const Program& program) {
  uint64_t bytes = 0;
  for (const rpx::Weight* weight : *program.root().weights()) {
    if (weight->kind() == rpx::WeightKind::Table) bytes += bytes_of(*weight);
  }
  return bytes;
}

uint64_t device_bytes_of(const rpx::Weight& weight) {
  if (weight.kind() == rpx::WeightKind::Table) return 0;
  if (weight.kind() == rpx::WeightKind::Vector) return bytes_of(weight);
  const auto [first, second] = encodings_of(weight);
  return (device_bytes_in(first, weight) + device_bytes_in(second, weight)) / 2;
}

uint64_t device_weight_bytes_of(const Program& program) {
  uint64_t bytes = program.tower() != nullptr ? device_weight_bytes_of(*program.tower()) : 0;
  for (const rpx::Weight* weight : *program.root().weights()) {
    bytes += weight->groups() * device_bytes_of(*weight);
    // The table of its groups' addresses.
    if (weight->groups() > 1) bytes += 2 * sizeof(void*) * weight->groups();
  }
  return bytes;
}

std::map<WeightEncoding, uint64_t> matrix_bytes_by_encoding(const Program& program) {
  std::map<WeightEncoding, uint64_t> bytes;
  for (const rpx::Weight* weight : *program.root().weights()) {
    if (!is_matrix(*weight)) continue;
    for (const WeightEncoding half : encodings_of(*weight))
      bytes[half] += weight->groups() * bytes_in(half, *weight) / 2;
  }
  return bytes;
}

std::string matrix_encodings_of(const Program& program, std::optional<WeightEncoding> left_out) {
  std::string names;
  for (const auto& [encoding, bytes] : matrix_bytes_by_encoding(program)) {
    if (encoding != left_out) names.append(names.empty() ? "" : ", ").append(name_of(encoding));
  }
  return names;
}

std::string narrow_products_of(const Program& program, const ActivationTable& activations) {
  std::map<Activations, std::string> names;
  for (const auto& [encoding, bytes] : matrix_bytes_by_encoding(program))
    names[activations.of(encoding)] += text(" {}", name_of(encoding));
  names.erase(Activations::kBf16);
  std::string list;
  for (const auto& [taken, encodings] : names)
    list += text("{}{} for{}", list.empty() ? "" : ", ", name_of(taken), encodings);
  return list;
}

}  // namespace reprise
