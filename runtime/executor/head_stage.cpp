#include "runtime/executor/head_stage.h"

#include <algorithm>
#include <utility>

#include "runtime/operations/expect.h"

namespace reprise {

HeadStage::HeadStage(Device& device, const Geometry& geometry, const StepMemory& memory,
                     const Binder& binder, Staging& staging, DeviceTrace& spans, bool has_drafts)
    : device_(device),
      memory_(memory),
      binder_(binder),
      staging_(staging),
      spans_(spans),
      hidden_width_(geometry.hidden),
      mask_layout_(memory.limits, geometry),
      head_(device, "head", memory.limits.slice,
            [&binder](int32_t rows, LaunchPlaces* places) { return binder.head(rows, places); }),
      count_drafts_(
          device, "count drafts", 1,
          [&binder](int32_t, LaunchPlaces*) { return std::vector{binder.count_drafts()}; }),
      accept_(device, "accept", has_drafts ? 1 : 0,
              [&binder](int32_t, LaunchPlaces*) { return std::vector{binder.accept()}; }) {}

StepResults HeadStage::prepare(const StepPlan& plan, std::span<const Run> runs, StepInputs inputs,
                               const StepOptions& options) {
  Prepared step{std::move(inputs), options};
  size_t hidden_copies = 0;
  for (const Run& run : runs) {
    for (const Read& read : run.reads) {
      step.reads.push_back({read.hidden_copies, read.is_masked});
      hidden_copies += read.hidden_copies;
    }
  }
  step.counts_tokens = std::ranges::any_of(plan.outputs, [&](const StepOutput& output) {
    return (output.drafts > 0 || plan.rows[output.row].drawn_by >= 0) &&
           output.sampling.has_penalty();
  });
  const size_t reads = step.reads.size();
  step.drawn = staging_.take<OutputResult>(options.draws ? reads : 0);
  step.target_logprobs = staging_.take<float>(plan.targets.size());
  step.hidden = staging_.take<Bf16>(hidden_copies * hidden_width_);
  step.accepted = staging_.take<int32_t>(std::ranges::any_of(runs, &Run::drafts) ? reads : 0);
  for (size_t first = 0; first < reads; first += memory_.limits.slice) {
    const auto masked = static_cast<size_t>(std::ranges::count_if(
        std::span(step.reads).subspan(first, std::min<size_t>(memory_.limits.slice, reads - first)),
        &Wanted::is_masked));
    step.masks.push_back(staging_.take<uint32_t>(masked > 0 ? mask_layout_.start_of(masked) : 0));
  }
  const StepResults results{step.drawn, step.target_logprobs, step.hidden, step.accepted};
  prepared_ = std::move(step);
  return results;
}

template <typename T>
void HeadStage::download(std::span<T> to, const Buffer& from) {
  if (!to.empty()) device_.download(to.data(), from.get(), to.size_bytes());
}

void HeadStage::queue(std::span<const TokenMask> masks) {
  if (!prepared_) return;
  for (const TokenMask mask : masks) {
    if (!mask.empty()) expect_equal("the length of a mask", mask.size(), mask_layout_.words);
  }
  const Prepared step = *std::exchange(prepared_, {});
  if (step.counts_tokens) count_drafts_.run(1, step.options, spans_);
  run_slices(step, masks);
  if (!step.accepted.empty()) accept_.run(1, step.options, spans_);
  download(step.drawn, memory_.results);
  download(step.target_logprobs, memory_.target_logprobs);
  download(step.accepted, memory_.accepted);
}

void HeadStage::run_slices(const Prepared& step, std::span<const TokenMask> masks) {
  Bf16* next_hidden = step.hidden.data();
  const Rows<const float> logits = binder_.logits();
  const auto reads = static_cast<int32_t>(step.reads.size());
  for (int32_t read = 0; read < reads; ++read) {
    const int32_t row = read % memory_.limits.slice;
    if (row == 0) {
      const int32_t count = std::min(memory_.limits.slice, reads - read);
      step.inputs.upload_reads(device_, read, count);
      upload_masks(std::span(step.reads).subspan(read, count),
                   step.masks[read / memory_.limits.slice], masks);
      head_.run(count, step.options, spans_);
    }
    if (step.options.logits != nullptr) {
      device_.download(step.options.logits + int64_t{read} * logits.width, logits[row],
                       logits.width * sizeof(float));
    }
    for (int32_t i = 0; i < step.reads[read].hidden_copies; ++i, next_hidden += hidden_width_)
      device_.download(next_hidden, binder_.hidden()[row], hidden_width_ * sizeof(Bf16));
  }
}

void HeadStage::upload_masks(std::span<const Wanted> reads, std::span<uint32_t> words,
                             std::span<const TokenMask>& masks) {
  if (words.empty()) return;
  std::fill_n(words.begin(), mask_layout_.index_words, static_cast<uint32_t>(-1));
  uint32_t count = 0;
  for (size_t row = 0; row < reads.size() && !masks.empty(); ++row) {
    if (!reads[row].is_masked) continue;
    const TokenMask mask = masks.front();
    masks = masks.subspan(1);
    if (mask.empty()) continue;
    std::ranges::copy(mask, &words[mask_layout_.start_of(count)]);
    words[row] = count++;
  }
  device_.upload(memory_.masks.get(), words.data(), mask_layout_.bytes(count));
}

}  // namespace reprise
