#pragma once

#include <vector>

#include "runtime/executor/attribute_lists.h"
#include "runtime/executor/device_trace.h"
#include "runtime/executor/expert_cache.h"
#include "runtime/executor/step_memory.h"
#include "runtime/operations/bound_operation.h"

namespace reprise {

/// Turns a program's stages into launches, by giving their operands addresses. It has no code for
/// any one kind of operation. All that it is made from must outlive it.
class Binder final : private OperandAddresses {
 public:
  /// `lists` has the device's copy of the program's lists of numbers. `experts` may be null.
  Binder(const Program& program, const DeviceWeights& weights, const AttributeLists& lists,
         const StepMemory& memory, const ExpertCache* experts)
      : program_(program), weights_(weights), lists_(lists), memory_(memory), experts_(experts) {}

  std::vector<Launch> trunk(int32_t bucket, bool decode_only, LaunchPlaces* places) const;
  /// Ends with the readout, and for a full slice moves on to the next.
  std::vector<Launch> head(int32_t bucket, LaunchPlaces* places) const;
  /// One whole pass of the model's drafter, over the draft table.
  std::vector<Launch> drafter(int32_t bucket, LaunchPlaces* places) const;
  /// In a step with drafts, it comes before the head.
  Launch count_drafts() const;
  /// In a step with drafts, it comes after the head.
  Launch accept() const;

  Rows<const float> logits() const { return result<float>(kHead, kLogits); }
  Rows<const float> draft_logits() const { return result<float>(kDraftHead, kLogits); }
  Rows<const Bf16> hidden() const { return result<Bf16>(kHead, kHiddenState); }

 private:
  std::vector<Launch> bind(std::string_view stage_name, const Step& step, RowCount count,
                           LaunchPlaces* places) const;
  Launch readout(const Step& step, Rows<const float> of_logits) const;

  template <typename T>
  Rows<const T> result(std::string_view stage_name, std::string_view name) const {
    const Stage& stage = *program_.computation().stage(stage_name);
    const Operand& operand = *stage.result(name);
    const auto [data, pitch] = rows(stage, operand);
    return {reinterpret_cast<const T*>(data), pitch / int64_t{sizeof(T)},
            static_cast<int32_t>(operand.width)};
  }

  std::pair<std::byte*, int64_t> rows(const Stage& stage, const Operand& operand) const override;
  Matrix matrix(const Operand& operand, const WeightShape& shape) const override;
  GroupAddresses groups(const Operand& operand) const override {
    return weights_.groups(operand.index);
  }
  const float* vector(const Operand& operand) const override;
  Blocks blocks(const Operand& operand, BlockKind kind) const override;
  PlanePages pages(const Operand& operand) const override;
  TableReader* table(const Operand& operand, int32_t capacity) const override {
    return &weights_.table(operand.index).reader(capacity);
  }
  const float* list(const Attribute& attribute) const override { return lists_.at(attribute); }
  std::byte* workspace(std::string_view kernel) const override;
  const OutputResult* last_results() const override;

  const Program& program_;
  const DeviceWeights& weights_;
  const AttributeLists& lists_;
  const StepMemory& memory_;
  const ExpertCache* experts_;
};

}  // namespace reprise
