#include "runtime/program/computation_file.h"

#include "kernels/support/format.h"
#include "runtime/operations/operation_kind.h"
#include "runtime/program/format1.h"
#include "runtime/program/limits.h"
#include "runtime/program/verify.h"

namespace reprise {
namespace {

namespace limits = program_limits;

/// The schema lists each enum's values in the order of its twin in computation.h.
template <typename To, typename From>
To known(std::string_view what, From value) {
  if (value > From::MAX) fail("{} {} is unknown", what, static_cast<int>(value));
  return static_cast<To>(value);
}

Element element_of(rpx::Encoding encoding) {
  if (encoding == rpx::Encoding::Bf16) return Element::kBf16;
  if (encoding == rpx::Encoding::Fp32) return Element::kFp32;
  fail("the encoding {} is unknown for rows", static_cast<int>(encoding));
}

rpx::Encoding encoding_of(Element element) {
  return element == Element::kFp32 ? rpx::Encoding::Fp32 : rpx::Encoding::Bf16;
}

std::string name_of(std::string_view what, const flatbuffers::String* name) {
  expect_name(what, flatbuffers::GetStringView(name));
  return flatbuffers::GetString(name);
}

/// Tables may share their vectors, so a small file can stand for a huge list. Each has a limit.
template <typename Stored, typename Read>
auto read_each(std::string_view what, const flatbuffers::Vector<Stored>* list, uint64_t limit,
               const Read& read) {
  std::vector<decltype(read(*list->Get(0)))> all;
  const uint32_t count = flatbuffers::VectorLength(list);
  if (count > limit)
    fail("there are {} {}s; the limit is {}", grouped(count), what, grouped(limit));
  all.reserve(count);
  try {
    while (all.size() < count) all.push_back(read(*list->Get(all.size())));
  } catch (const Error& error) {
    fail("{} {}: {}", what, all.size(), error.what());
  }
  return all;
}

Operand read_operand(const rpx::Operand& stored) {
  return {known<Operand::Kind>("the kind", stored.kind()),
          known<Operand::Access>("the access", stored.access()), stored.index(), stored.first(),
          stored.width()};
}

Plane read_plane(const rpx::Plane& stored) {
  return {.name = name_of("the name", stored.name()),
          .retention = known<Retention>("the retention", stored.retention()),
          .bytes = stored.bytes(),
          .strips = read_each("strip", stored.strips(), 2,
                              [](const rpx::Strips& strips) {
                                return Strips{strips.count(), strips.entry_bytes()};
                              }),
          .window = stored.window(),
          .open_row_bytes = stored.open_row_bytes(),
          .solved_row_bytes = stored.solved_row_bytes(),
          .entries = {stored.entry_positions(), stored.written_at()}};
}

StepInput read_input(const rpx::Input& stored) {
  return {name_of("the name", stored.name()), element_of(stored.encoding()), stored.width(),
          known<StepInput::Scope>("the scope", stored.per())};
}

class StageReader {
 public:
  explicit StageReader(ExtraOperations extra) : extra_(extra) {}

  Stage read(const rpx::Stage& stored) {
    Stage stage = read_arena(stored);
    stage.name = name_of("the name", stored.name());
    stage.rows = known<Stage::RowSet>("the set of rows", stored.rows());
    stage.source = stored.source();
    stage.operations = read_each("operation", stored.operations(), limits::kOperations,
                                 [&](const rpx::Operation& each) { return read(each); });
    stage.results =
        read_each("result", stored.results(), limits::kResults, [](const rpx::StageResult& each) {
          return StageResult{name_of("the name", each.name()), read_operand(*each.rows())};
        });
    return stage;
  }

 private:
  Operation read(const rpx::Operation& stored) {
    const OperationKind& kind = operation_named(flatbuffers::GetStringView(stored.kind()), extra_);
    return {&kind, read_each("operand", stored.operands(), kind.operands.size(), read_operand),
            read_each("attribute", stored.attributes(), kind.attributes.size(),
                      [&](const rpx::Attribute& each) { return read(each); })};
  }

  Attribute read(const rpx::Attribute& stored) {
    values_ += stored.values()->size();
    expect_between("the number of values in all attributes", values_, 0, limits::kAttributeValues);
    expect_aligned("the list of values", *stored.values());
    return {name_of("the name", stored.name()), {stored.values()->begin(), stored.values()->end()}};
  }

  ExtraOperations extra_;
  uint64_t values_ = 0;
};

using Builder = flatbuffers::FlatBufferBuilder;

template <typename Item, typename Write>
auto each_of(const std::vector<Item>& items, const Write& write) {
  std::vector<decltype(write(items[0]))> all;
  all.reserve(items.size());
  for (const Item& item : items) all.push_back(write(item));
  return all;
}

rpx::Operand stored_operand(const Operand& operand) {
  return {static_cast<rpx::OperandKind>(operand.kind), static_cast<rpx::Access>(operand.access),
          operand.index, operand.first, operand.width};
}

flatbuffers::Offset<rpx::Operation> write_operation(Builder& out, const Operation& operation) {
  const auto kind =
      out.CreateSharedString(operation.kind->name.data(), operation.kind->name.size());
  const auto operands = out.CreateVectorOfStructs(each_of(operation.operands, stored_operand));
  const auto attributes =
      out.CreateVector(each_of(operation.attributes, [&](const Attribute& each) {
        const auto name = out.CreateSharedString(each.name);
        return rpx::CreateAttribute(out, name, out.CreateVector(each.values));
      }));
  return rpx::CreateOperation(out, rpx::Operator::NONE, {}, kind, operands, attributes);
}

flatbuffers::Offset<rpx::Stage> write_stage(Builder& out, const Stage& stage) {
  const auto buffers = each_of(stage.buffers, [](const ArenaBuffer& each) {
    return rpx::Buffer(each.offset, each.pitch, each.width, encoding_of(each.element));
  });
  const auto operations =
      each_of(stage.operations, [&](const Operation& each) { return write_operation(out, each); });
  const auto results = each_of(stage.results, [&](const StageResult& each) {
    const rpx::Operand rows = stored_operand(each.rows);
    return rpx::CreateStageResultDirect(out, each.name.c_str(), &rows);
  });
  return rpx::CreateStageDirect(out, stage.row_bytes, &buffers, &operations, stage.name.c_str(),
                                static_cast<rpx::RowSet>(stage.rows), stage.source, &results);
}

flatbuffers::Offset<rpx::Plane> write_plane(Builder& out, const Plane& plane) {
  const auto strips =
      each_of(plane.strips, [](Strips each) { return rpx::Strips(each.count, each.entry_bytes); });
  return rpx::CreatePlaneDirect(out, plane.name.c_str(),
                                static_cast<rpx::Retention>(plane.retention), plane.bytes, &strips,
                                plane.window, plane.open_row_bytes, plane.solved_row_bytes,
                                plane.entries.positions, plane.entries.written_at);
}

}  // namespace

Stage read_arena(const rpx::Stage& stored) {
  expect_aligned("the list of buffers", *stored.buffers());
  return {.row_bytes = stored.row_bytes(),
          .buffers =
              read_each("buffer", stored.buffers(), limits::kBuffers, [](const rpx::Buffer& each) {
                return ArenaBuffer{each.offset(), each.pitch(), each.width(),
                                   element_of(each.encoding())};
              })};
}

Computation read_computation(const rpx::Program& program, ExtraOperations extra) {
  if (program.format_version() == 1) return computation_of_format1(program);
  StageReader reader(extra);
  return {read_each("plane", program.planes(), limits::kPlanes, read_plane),
          read_each("input", program.inputs(), limits::kInputs, read_input),
          read_each("stage", program.stages(), limits::kStages,
                    [&](const rpx::Stage& each) { return reader.read(each); })};
}

StoredComputation write_computation(Builder& out, const Computation& computation) {
  return {out.CreateVector(each_of(computation.planes,
                                   [&](const Plane& each) { return write_plane(out, each); })),
          out.CreateVector(each_of(computation.inputs,
                                   [&](const StepInput& each) {
                                     return rpx::CreateInputDirect(
                                         out, each.name.c_str(), encoding_of(each.element),
                                         each.width, static_cast<rpx::InputScope>(each.per));
                                   })),
          out.CreateVector(each_of(computation.stages,
                                   [&](const Stage& each) { return write_stage(out, each); }))};
}

}  // namespace reprise
