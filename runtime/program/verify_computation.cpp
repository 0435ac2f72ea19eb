#include "runtime/program/verify_computation.h"

#include <cmath>
#include <deque>
#include <limits>
#include <optional>
#include <set>

#include "kernels/step/step_limits.h"
#include "kernels/support/format.h"
#include "runtime/operations/checked_operation.h"
#include "runtime/operations/operation_kind.h"
#include "runtime/program/arena_contents.h"
#include "runtime/program/limits.h"

namespace reprise {
namespace {

using Kind = Operand::Kind;
using RowSet = Stage::RowSet;

template <typename Named>
void expect_distinct_names(std::string_view what, const std::vector<Named>& all) {
  std::set<std::string_view> names;
  for (const Named& each : all) {
    if (!names.insert(each.name).second) fail("two {} are named '{}'", what, each.name);
  }
}

// Its sizes are checked against what its operations declare.
void verify_plane(const Plane& plane) {
  expect_between("bytes", plane.bytes, 1, program_limits::kRowBytes);
  const bool is_window = plane.retention == Retention::kWindow;
  expect_between("window", plane.window, is_window ? 1 : 0, is_window ? kMaxWindow : 0);
  if (plane.retention == Retention::kFolded)
    expect_between("the size of an open row", plane.open_row_bytes, 1, program_limits::kRowBytes);
  if (plane.strips.empty() == (plane.retention == Retention::kPaged))
    fail("paged planes have strips, and no others");
  expect_between("entry_positions", plane.entries.positions, 1,
                 plane.strips.size() == 1 ? kPageRows : 1);
  expect_multiple("the rows of a page", kPageRows, plane.entries.positions);
  expect_index("written_at", plane.entries.written_at, plane.entries.positions);
  if (plane.strips.empty()) return;
  // These are the forms that a splice can copy.
  expect_multiple("an entry of the first strips", plane.strips[0].entry_bytes, kVectorBytes);
  if (plane.strips.size() > 1)
    expect_equal("an entry of the second strips", plane.strips[1].entry_bytes, sizeof(uint16_t));
  uint64_t bytes = 0;
  for (const auto [count, entry_bytes] : plane.strips)
    bytes += uint64_t{count} * entry_bytes * plane.entries.in_page();
  expect_equal("the size of its strips", bytes, plane.bytes);
}

void verify_input(const StepInput& input) {
  expect_between("width", input.width, 1, program_limits::kExtent);
  expect_multiple("the size of an entry", input.entry_bytes(), kVectorBytes);
}

void verify_attribute(const Attribute& attribute, const AttributeSlot& slot) {
  using Type = AttributeSlot::Type;
  const uint32_t largest = slot.type == Type::kCount ? 1 << 24 : UINT32_MAX;
  if (attribute.name != slot.name)
    fail("it has '{}' in place of the attribute {}", attribute.name, slot.name);
  if (slot.type == Type::kNumber || slot.type == Type::kCount)
    expect_equal(text("the length of {}", slot.name), attribute.values.size(), 1);
  for (const double value : attribute.values) {
    if (!(std::abs(value) <= std::numeric_limits<float>::max()))
      fail("{} is {}; it must be finite", slot.name, value);
    if ((slot.type == Type::kCount || slot.type == Type::kWords) &&
        (value < 0 || value > largest || value != std::floor(value)))
      fail("{} is {}; it must be a whole number from 0 to {}", slot.name, value, largest);
  }
}

class Verifier {
 public:
  Verifier(const Computation& computation, std::span<const WeightShape> weights, int32_t vocabulary)
      : computation_(computation), weights_(weights), vocabulary_(vocabulary) {}

  Geometry verify() && {
    for (const Plane& plane : computation_.planes)
      within("plane " + plane.name, [&] { verify_plane(plane); });
    for (const StepInput& input : computation_.inputs)
      within("input " + input.name, [&] { verify_input(input); });
    expect_distinct_names("planes", computation_.planes);
    expect_distinct_names("inputs", computation_.inputs);
    expect_distinct_names("stages", computation_.stages);
    for (const Stage& stage : computation_.stages) within(stage.name, [&] { verify_stage(stage); });

    const bool has_drafter = computation_.stage(kDraftHead) != nullptr;
    expect_equal("the number of stages", computation_.stages.size(), has_drafter ? 4 : 2);
    expect_result(kHead, kTrunk, kLogits, Element::kFp32, vocabulary_);
    if (has_drafter) expect_result(kDraftHead, kDraftTrunk, kLogits, Element::kFp32, vocabulary_);
    Geometry geometry{
        .vocabulary = vocabulary_,
        .hidden = expect_result(kHead, kTrunk, kHiddenState, Element::kBf16, std::nullopt),
        .query_group = std::max(query_group_, 1),
        .has_drafter = has_drafter,
        .state = StateLayout(computation_.planes)};
    if (has_drafter && !geometry.state.has(BlockKind::kPage)) fail("a drafter needs a paged plane");
    return geometry;
  }

  int32_t verify_tower() && {
    is_tower_ = true;
    expect_equal("the number of planes and inputs",
                 computation_.planes.size() + computation_.inputs.size(), 0);
    expect_equal("the number of stages", computation_.stages.size(), 2);
    for (const Stage& stage : computation_.stages) within(stage.name, [&] { verify_stage(stage); });
    const int32_t width = expect_result(kMerger, kTower, kEmbeddings, Element::kBf16, std::nullopt);
    expect_multiple("the width of the embeddings", width, kVectorBytes / sizeof(Bf16));
    return width;
  }

 private:
  void verify_stage(const Stage& stage) {
    if (stage.rows == RowSet::kRead) {
      expect_index("the source stage", stage.source, arenas_.size());
      if (computation_.stages[stage.source].rows != RowSet::kStep)
        fail("its source has no step rows");
    } else if (stage.source != -1) {
      fail("a stage of step rows has no source");
    }
    arenas_.emplace_back(stage);
    is_written_.assign(computation_.planes.size(), false);
    expect_between("the number of operations", stage.operations.size(), 1,
                   program_limits::kOperations);
    for (size_t i = 0; i < stage.operations.size(); ++i) {
      const Operation& operation = stage.operations[i];
      within(text("operation {} ({})", i, operation.kind->name),
             [&] { verify_operation(stage, operation); });
    }
    for (const auto& [name, rows] : stage.results) {
      if (rows.kind != Kind::kRows) fail("the result {} is not in the arena", name);
      expect_readable(stage, name, rows);
    }
    // Otherwise a later step would read rows that nothing has stored.
    const auto unwritten = std::find(is_written_.begin(), is_written_.end(), false);
    if (stage.name == kTrunk && unwritten != is_written_.end())
      fail("no operation writes the plane {}",
           computation_.planes[unwritten - is_written_.begin()].name);
  }

  void verify_operation(const Stage& stage, const Operation& operation) {
    const OperationKind& kind = *operation.kind;
    const bool has_source =
        std::ranges::count(kind.operands, Kind::kSourceRows, &OperandSlot::kind) > 0;
    const bool is_read = stage.rows == RowSet::kRead;
    if ((has_source && !is_read) || (!kind.is_row_wise && (is_tower_ || has_source != is_read)) ||
        (kind.needs_grid && (!is_tower_ || is_read)))
      fail("it cannot stand in this stage");
    expect_equal("the number of operands", operation.operands.size(), kind.operands.size());
    expect_equal("the number of attributes", operation.attributes.size(), kind.attributes.size());
    for (size_t i = 0; i < kind.attributes.size(); ++i)
      verify_attribute(operation.attributes[i], kind.attributes[i]);
    for (size_t i = 0; i < kind.operands.size(); ++i)
      verify_operand(stage, operation.operands[i], kind.operands[i]);

    const CheckedOperation checked({computation_, weights_, stage, operation}, vocabulary_,
                                   query_group_);
    kind.verify(checked);
    for (size_t i = 0; i < kind.operands.size(); ++i) {
      const Operand& operand = operation.operands[i];
      if (operand.kind == Kind::kPlane) use_plane(checked, operand);
      if (operand.kind == Kind::kRows && operand.is_written()) write_rows(operation, i);
    }
  }

  void verify_operand(const Stage& stage, const Operand& operand, const OperandSlot& slot) const {
    if (operand.kind == Kind::kAbsent && slot.is_optional) return;
    const bool may_be_input = slot.access == Operand::Access::kRead &&
                              (slot.kind == Kind::kRows || slot.kind == Kind::kSourceRows);
    if (operand.access != slot.access ||
        (operand.kind != slot.kind && (operand.kind != Kind::kInput || !may_be_input)))
      fail("{} is missing, or is the wrong kind of operand", slot.name);

    if (operand.kind == Kind::kWeight) {
      expect_index("weight", operand.index, weights_.size());
      expect_index("group", operand.first, weights_[operand.index].groups);
    } else if (operand.kind == Kind::kPlane) {
      expect_index("plane", operand.index, computation_.planes.size());
    } else if (operand.kind == Kind::kInput) {
      expect_input(slot.kind == Kind::kRows ? stage : computation_.stages[stage.source], slot.name,
                   operand);
    } else if (operand.is_written()) {
      arenas_.back().expect_inside(slot.name, operand);
    } else {
      expect_readable(stage, slot.name, operand);
    }
  }

  void expect_input(const Stage& stage, std::string_view name, const Operand& operand) const {
    expect_index("input", operand.index, computation_.inputs.size());
    const StepInput& input = computation_.inputs[operand.index];
    if (stage.is_drafting() || input.rows() != stage.rows)
      fail("{} is the input {}, which has no rows in this stage", name, input.name);
    expect_between(text("the width of {}", name), operand.width, 1, input.width);
    expect_between(text("the first column of {}", name), operand.first, 0,
                   input.width - operand.width);
  }

  void expect_readable(const Stage& stage, std::string_view name, const Operand& rows) const {
    const ArenaContents& arena =
        rows.kind == Kind::kSourceRows ? arenas_[stage.source] : arenas_.back();
    arena.expect_inside(name, rows);
    arena.expect_intact(name, rows);
  }

  void write_rows(const Operation& operation, size_t index) {
    ArenaContents& arena = arenas_.back();
    const std::span<const OperandSlot> slots = operation.kind->operands;
    const Operand& written = operation.operands[index];
    for (size_t i = 0; i < slots.size(); ++i) {
      const Operand& other = operation.operands[i];
      if (i == index || other.kind != Kind::kRows) continue;
      if (slots[i].name == slots[index].in_place_of && arena.coincide(written, other)) continue;
      if (arena.overlap(written, other)) fail("{} overlaps {}", slots[index].name, slots[i].name);
    }
    arena.write(written);
  }

  void use_plane(const OperationView& op, const Operand& operand) {
    const Plane& declared = computation_.planes[operand.index];
    Plane wanted = op.operation().kind->plane(op);
    wanted.name = declared.name;
    if (wanted != declared) fail("the plane {} is not of the shape that it needs", declared.name);
    if (declared.retention == Retention::kFolded && op.stage().is_drafting())
      fail("a drafter cannot use the folded plane {}", declared.name);
    if (operand.is_written()) {
      if (is_written_[operand.index]) fail("the plane {} is written a second time", declared.name);
      is_written_[operand.index] = true;
    } else if (declared.retention == Retention::kPaged && !is_written_[operand.index]) {
      fail("it reads the plane {} before this step's rows are in it", declared.name);
    }
  }

  /// Returns its width.
  int32_t expect_result(std::string_view head_name, std::string_view trunk_name,
                        std::string_view name, Element element,
                        std::optional<int32_t> width) const {
    const Stage* head = computation_.stage(head_name);
    if (head == nullptr || head->source < 0 || computation_.stages[head->source].name != trunk_name)
      fail("there is no stage {} that reads from {}", head_name, trunk_name);
    const Operand* rows = head->result(name);
    if (rows == nullptr || computation_.element_of(*head, *rows) != element)
      fail("{} has no result {} in {}", head_name, name,
           element == Element::kFp32 ? "fp32" : "bf16");
    if (width) expect_equal(text("the width of {}", name), rows->width, *width);
    expect_multiple(text("the first column of {}", name), rows->first,
                    kVectorBytes / bytes_of(element));
    return static_cast<int32_t>(rows->width);
  }

  const Computation& computation_;
  std::span<const WeightShape> weights_;
  int32_t vocabulary_;
  bool is_tower_ = false;
  int32_t query_group_ = 0;
  /// One for each stage so far; the last is the current one's.
  std::deque<ArenaContents> arenas_;
  /// For each plane, whether the current stage has written it.
  std::vector<bool> is_written_;
};

}  // namespace

Geometry verify_computation(const Computation& computation, std::span<const WeightShape> weights,
                            int32_t vocabulary) {
  return Verifier(computation, weights, vocabulary).verify();
}

int32_t verify_tower(const Computation& computation, std::span<const WeightShape> weights) {
  return Verifier(computation, weights, /*vocabulary=*/0).verify_tower();
}

}  // namespace reprise
