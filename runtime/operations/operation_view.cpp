#include "runtime/operations/operation_view.h"

#include <stdexcept>

#include "kernels/codecs/weight_encoding.h"
#include "kernels/support/format.h"
#include "runtime/operations/operation_kind.h"

namespace reprise {
namespace {

template <typename Slot>
size_t index_in(std::span<const Slot> slots, std::string_view name) {
  const auto found = std::ranges::find(slots, name, &Slot::name);
  if (found == slots.end())
    throw std::logic_error("an operation asks for '" + std::string(name) +
                           "', which its signature lacks");
  return found - slots.begin();
}

}  // namespace

std::string shape_text(const WeightShape& matrix) {
  const auto [first, second] = matrix.encodings;
  const std::string shape = text("{} x {}", matrix.rows, matrix.columns);
  if (first != second) return text("{} {}/{}", shape, name_of(first), name_of(second));
  return first == WeightEncoding::kBf16 ? shape : text("{} {}", shape, name_of(first));
}

const Operand& OperationView::operand(std::string_view name) const {
  return operation_.operands[index_in(operation_.kind->operands, name)];
}

std::optional<OperationView> OperationView::producer(std::string_view rows,
                                                     std::string_view result) const {
  const Operand& read = operand(rows);
  if (read.kind != Operand::Kind::kRows) return std::nullopt;
  for (const Operation* earlier = &operation_; earlier != stage_.operations.data();) {
    --earlier;
    for (size_t i = 0; i < earlier->operands.size(); ++i) {
      const Operand& written = earlier->operands[i];
      if (!written.is_written() || written.kind != read.kind || written.index != read.index)
        continue;
      if (earlier->kind->operands[i].name != result || written.first != read.first ||
          written.width != read.width)
        return std::nullopt;
      return OperationView(computation_, weights_, stage_, *earlier);
    }
  }
  return std::nullopt;
}

const Attribute& OperationView::attribute(std::string_view name) const {
  return operation_.attributes[index_in(operation_.kind->attributes, name)];
}

}  // namespace reprise
