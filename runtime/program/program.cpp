#include "runtime/program/program.h"

#include <utility>

#include "runtime/program/computation_file.h"
#include "runtime/program/tower.h"
#include "runtime/program/verify.h"
#include "runtime/program/verify_computation.h"
#include "runtime/program/weight_bytes.h"
#include "runtime/program/weight_encodings.h"
#include "runtime/support/files.h"
#include "runtime/support/hash.h"

namespace reprise {
namespace {

WeightShape shape_of(const rpx::Weight& weight) {
  return {.kind = static_cast<WeightShape::Kind>(weight.kind()),
          .rows = weight.rows(),
          .columns = weight.columns(),
          .groups = weight.groups(),
          .encodings = encodings_of(weight),
          .bytes = bytes_of(weight)};
}

}  // namespace

std::vector<uint8_t> with_checksum(std::span<const uint8_t> buffer) {
  const uint64_t checksum = hash_bytes(std::as_bytes(buffer));
  std::vector<uint8_t> file(buffer.begin(), buffer.end());
  for (int32_t shift = 0; shift < 64; shift += 8)
    file.push_back(static_cast<uint8_t>(checksum >> shift));
  return file;
}

Program::Program(std::vector<uint8_t> bytes, std::string_view origin, ExtraOperations extra,
                 Role role)
    : bytes_(std::move(bytes)) {
  within(origin, [&] {
    const rpx::Program& file = verify_file(bytes_);
    for (const rpx::Weight* weight : *file.weights()) weight_shapes_.push_back(shape_of(*weight));
    computation_ = read_computation(file, extra);
    if (role == Role::kVision) {
      geometry_.hidden = verify_tower(computation_, weight_shapes_);
      tower_shape_of(*this);
      return;
    }
    geometry_ =
        verify_computation(computation_, weight_shapes_, static_cast<int32_t>(file.vocabulary()));
    geometry_.max_positions = static_cast<int32_t>(file.max_positions());
    if (file.tower() == nullptr) return;
    tower_ =
        std::make_shared<const Program>(std::vector(file.tower()->begin(), file.tower()->end()),
                                        "the vision tower", extra, Role::kVision);
    expect_equal("the width of the vision tower's embeddings", tower_->geometry().hidden,
                 embedding_width_of(*this));
  });
}

Program Program::read(const std::filesystem::path& path) {
  const MappedFile file(path);
  const std::span bytes(reinterpret_cast<const uint8_t*>(file.bytes().data()), file.bytes().size());
  within(path.string(), [&] { verify_envelope(bytes); });
  // A copy, so that nothing can change after it was verified.
  return {{bytes.begin(), bytes.end()}, path.string()};
}

const rpx::Program& Program::root() const { return *rpx::GetProgram(bytes_.data()); }

}  // namespace reprise
