#pragma once

// What a program computes, as plain values. program.fbs gives the unit of each field.

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/state/plane.h"

namespace reprise {

struct OperationKind;

/// The type of the values in rows.
enum class Element : uint8_t { kBf16, kFp32 };

constexpr size_t bytes_of(Element element) { return element == Element::kFp32 ? 4 : 2; }

/// Rows in a stage's arena. With R rows it starts at byte R × `offset`.
struct ArenaBuffer {
  uint64_t offset = 0;
  uint64_t pitch = 0;
  uint32_t width = 0;
  Element element = Element::kBf16;
};

struct Operand {
  enum class Kind : uint8_t { kAbsent, kRows, kSourceRows, kInput, kWeight, kPlane };
  enum class Access : uint8_t { kRead, kWrite };

  Kind kind = Kind::kAbsent;
  Access access = Access::kRead;
  uint32_t index = 0;
  /// The first column. For a weight, its group.
  uint32_t first = 0;
  uint32_t width = 0;

  bool is_rows() const {
    return kind == Kind::kRows || kind == Kind::kSourceRows || kind == Kind::kInput;
  }
  bool is_written() const { return access == Access::kWrite; }
};

struct Attribute {
  std::string name;
  std::vector<double> values;
};

/// Its operands and attributes stand in the order of its kind's signature.
struct Operation {
  const OperationKind* kind = nullptr;
  std::vector<Operand> operands;
  std::vector<Attribute> attributes;
};

// The stages that an executor runs, and the results that it reads.
inline constexpr std::string_view kTrunk = "trunk";
inline constexpr std::string_view kHead = "head";
inline constexpr std::string_view kDraftTrunk = "draft_trunk";
inline constexpr std::string_view kDraftHead = "draft_head";
inline constexpr std::string_view kLogits = "logits";
inline constexpr std::string_view kHiddenState = "hidden";
// A vision tower has a row for each patch, and its merger a read row for each token.
inline constexpr std::string_view kTower = "tower";
inline constexpr std::string_view kMerger = "merger";
inline constexpr std::string_view kEmbeddings = "embeddings";

struct StageResult {
  std::string name;
  Operand rows;
};

/// Operations that run as one graph, in order, and the arena that they use.
struct Stage {
  /// What it has a row for: each token of the step, or each token whose logits are read.
  enum class RowSet : uint8_t { kStep, kRead };

  std::string name;
  RowSet rows = RowSet::kStep;
  /// The stage that read rows are taken from, or -1.
  int32_t source = -1;
  uint64_t row_bytes = 0;
  std::vector<ArenaBuffer> buffers;
  std::vector<Operation> operations;
  std::vector<StageResult> results;

  /// A drafter's stages have one row of each sequence, and no position 0.
  bool is_drafting() const { return name == kDraftTrunk || name == kDraftHead; }

  /// Null if there is none of that name.
  const Operand* result(std::string_view wanted) const {
    const auto found = std::ranges::find(results, wanted, &StageResult::name);
    return found != results.end() ? &found->rows : nullptr;
  }
};

/// Values that each step brings besides its tokens. See Run::inputs.
struct StepInput {
  enum class Scope : uint8_t { kRow, kRun, kRead };

  std::string name;
  Element element = Element::kBf16;
  uint32_t width = 0;
  /// A run's single entry stands in each of its rows.
  Scope per = Scope::kRow;

  size_t entry_bytes() const { return width * bytes_of(element); }
  Stage::RowSet rows() const {
    return per == Scope::kRead ? Stage::RowSet::kRead : Stage::RowSet::kStep;
  }
};

struct Computation {
  std::vector<Plane> planes;
  std::vector<StepInput> inputs;
  std::vector<Stage> stages;

  /// Null if there is none of that name.
  const Stage* stage(std::string_view name) const {
    const auto found = std::ranges::find(stages, name, &Stage::name);
    return found != stages.end() ? &*found : nullptr;
  }

  /// The type of the values in an operand of `owner`, which is rows and has a valid index.
  Element element_of(const Stage& owner, const Operand& rows) const {
    if (rows.kind == Operand::Kind::kInput) return inputs[rows.index].element;
    return (rows.kind == Operand::Kind::kRows ? owner : stages[owner.source])
        .buffers[rows.index]
        .element;
  }
};

}  // namespace reprise
