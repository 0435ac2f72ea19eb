// Each struct is taken apart by a structured binding, so a field that is added and not hashed does
// not compile. Tensors and weights are hashed as the schema packs them, which covers new fields
// too.

#include "runtime/program/digest.h"

#include <string>
#include <type_traits>

#include "runtime/operations/operation_kind.h"
#include "runtime/program/program_generated.h"
#include "runtime/support/hash.h"

namespace reprise {
namespace {

class Digest {
 public:
  uint64_t value() const { return hash_bytes(std::as_bytes(std::span(bytes_))); }

  template <typename... Parts>
  void add_all(const Parts&... parts) {
    (add(parts), ...);
  }

  template <typename Unpacked>
  void add_table(const Unpacked& table) {
    flatbuffers::FlatBufferBuilder out;
    out.Finish(Unpacked::TableType::Pack(out, &table));
    add(std::string_view(reinterpret_cast<const char*>(out.GetBufferPointer()), out.GetSize()));
  }

 private:
  template <typename Number>
    requires std::is_arithmetic_v<Number> || std::is_enum_v<Number>
  void add(Number number) {
    bytes_.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }

  void add(std::string_view words) {
    add(words.size());
    bytes_ += words;
  }

  template <typename Item>
  void add(const std::vector<Item>& items) {
    add(items.size());
    for (const Item& item : items) add(item);
  }

  void add(const Strips& strips) {
    const auto& [count, entry_bytes] = strips;
    add_all(count, entry_bytes);
  }

  void add(const Plane& plane) {
    const auto& [name, retention, bytes, strips, window, open_row_bytes, solved_row_bytes,
                 entries] = plane;
    add_all(name, retention, bytes, strips, window, open_row_bytes, solved_row_bytes);
    const auto& [positions, written_at] = entries;
    // Programs without pooled planes keep the digest that their cache entries have.
    if (plane.is_pooled()) add_all(positions, written_at);
  }

  void add(const StepInput& input) {
    const auto& [name, element, width, per] = input;
    add_all(name, element, width, per);
  }

  void add(const ArenaBuffer& buffer) {
    const auto& [offset, pitch, width, element] = buffer;
    add_all(width, element);
  }

  void add(const Operand& operand) {
    const auto& [kind, access, index, first, width] = operand;
    add_all(kind, access, index, first, width);
  }

  void add(const Attribute& attribute) {
    const auto& [name, values] = attribute;
    add_all(name, values);
  }

  void add(const Operation& operation) {
    const auto& [kind, operands, attributes] = operation;
    add_all(kind->name, operands, attributes);
  }

  void add(const StageResult& result) {
    const auto& [name, rows] = result;
    add_all(name, rows);
  }

  void add(const Stage& stage) {
    const auto& [name, rows, source, row_bytes, buffers, operations, results] = stage;
    add_all(name, rows, source, buffers, operations, results);
  }

  std::string bytes_;
};

}  // namespace

uint64_t digest_of(const Program& program) {
  Digest digest;
  const auto& [planes, inputs, stages] = program.computation();
  digest.add_all(planes, inputs, stages);
  for (const rpx::Tensor* stored : *program.root().tensors()) {
    rpx::TensorT tensor;
    stored->UnPackTo(&tensor);
    // Only a stored program has them, and the cache hashes the weights' files itself.
    tensor.fingerprint = flatbuffers::nullopt;
    digest.add_table(tensor);
  }
  for (const rpx::Weight* stored : *program.root().weights()) {
    rpx::WeightT weight;
    stored->UnPackTo(&weight);
    // Where a weight lies changes no value, so cache entries serve every placement.
    weight.placement = rpx::Placement::Device;
    digest.add_table(weight);
  }
  return digest.value();
}

}  // namespace reprise
