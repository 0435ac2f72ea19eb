#include "runtime/executor/executor.h"

#include <algorithm>

#include "kernels/support/format.h"
#include "runtime/executor/bind.h"
#include "runtime/executor/bucket_graphs.h"
#include "runtime/executor/draft_passes.h"
#include "runtime/executor/head_stage.h"
#include "runtime/executor/image_store.h"
#include "runtime/executor/packer.h"
#include "runtime/executor/page_places.h"
#include "runtime/executor/pinned_slabs.h"
#include "runtime/executor/staging.h"
#include "runtime/executor/step_inputs.h"
#include "runtime/executor/step_memory.h"
#include "runtime/support/trace.h"

namespace reprise {

struct Executor::State {
  State(const Executor& outer, Device& owner, const Program& program, const DeviceWeights& weights,
        const ExecutorOptions& options)
      : executor(outer),
        device(owner),
        geometry(program.geometry()),
        runs_ahead(options.runs_ahead.value_or(device.kind() == DeviceKind::kCuda)),
        speculation(speculation_of(device.kind(), program, options.spec, options.drafter)),
        inputs(program.computation().inputs),
        lists(device, program.computation()),
        tower(program.tower() != nullptr && weights.tower() != nullptr
                  ? std::make_unique<ImageTower>(device, *program.tower(), *weights.tower())
                  : nullptr),
        memory(device, program, options, expert_sizes(program, weights)),
        heap(geometry.state, memory.heap_bytes),
        streamed_pages(device, heap.layout()),
        places(device, memory.window, heap, memory.heap.get()),
        experts(weights.has_experts_on_host()
                    ? std::make_unique<ExpertCache>(device, program, weights, memory, heap)
                    : nullptr),
        binder(program, weights, lists, memory, experts.get()),
        table(table_bytes(memory.limits)),
        staging(device, staging_bytes()),
        spare_staging(device, staging_bytes()),
        spans(device),
        trunk(
            device, "trunk", memory.limits.rows,
            [this](int32_t rows, LaunchPlaces* named) { return binder.trunk(rows, false, named); }),
        decode_trunk(
            device, "decode trunk",
            std::min(memory.limits.rows, memory.limits.runs * kRowChainRows),
            [this](int32_t rows, LaunchPlaces* named) { return binder.trunk(rows, true, named); }),
        head(device, geometry, memory, binder, staging, spans, speculation.most_drafts > 0),
        drafter(device, "drafter",
                speculation.uses_drafter ? std::min(memory.limits.runs, memory.limits.slice) : 0,
                [this](int32_t rows, LaunchPlaces* named) { return binder.drafter(rows, named); }) {
    if (memory.window.places > 0) {
      heap.stream_pages(memory.resident_pages, memory.streamed_bytes);
      streamed_pages.pin_ahead_within(memory.streamed_bytes);
    }
    if (tower)
      images.emplace(*tower, memory.trunk_arena.get(), memory.embeddings.get(),
                     ImageStore::pages_for(memory.image_tokens, memory.limits.rows),
                     program.tower()->geometry().hidden);
    device.synchronize();
  }

  size_t staging_bytes() const {
    return table.size() + memory.limits.rows * sizeof(OutputResult) +
           memory.limits.targets * sizeof(float) +
           MaskLayout(memory.limits, geometry)
               .bytes(std::min(memory.limits.slice, memory.limits.runs));
  }

  PackedStep pack(std::span<const Run> runs) {
    const bool uses_drafter = std::ranges::any_of(runs, &Run::uses_drafter);
    if (uses_drafter && !speculation.uses_drafter) fail("a run uses a drafter, and none is on");
    for (const Run& run : runs) {
      check_images(run.images, INT32_MAX, executor.most_image_tokens(), geometry.vocabulary);
      if (run.drafts > speculation.most_drafts)
        fail("a run has {} drafts; the executor was made for {}", run.drafts,
             speculation.most_drafts);
      // The drafter's results take the place of the last step's.
      if (uses_drafter && run.drawn_by >= 0)
        fail("a step that uses the drafter cannot be queued ahead");
      if (run.drawn_by >= -1 && run.drawn_by < last_reads) continue;
      fail("a run takes its token from read {}; the step before has {}", run.drawn_by, last_reads);
    }
    StepInputs::check(inputs, runs);
    if (experts) experts->take_back_room();
    PackedStep packed = reprise::pack(runs, heap, geometry, memory.limits, memory.context);
    if (images) images->attach(runs, packed.plan.rows);
    if (memory.window.places > 0)
      places.stage(packed.plan, [this](BlockId page) { return address_of(page); });
    return packed;
  }

  std::byte* address_of(BlockId block) {
    return is_streamed(block) ? streamed_pages.address_of(block & ~kStreamedBit)
                              : Blocks{memory.heap.get()}.at<std::byte>(block);
  }

  StepResults queue(PackedStep packed, std::span<const Run> runs, const StepOptions& options) {
    StepPlan& plan = packed.plan;
    std::vector<StepPlan> passes = draft_passes(plan, runs, memory.limits);
    const bool decode_only = upload(plan, memory.table);
    StepInputs values(inputs, memory.inputs, runs, staging);
    values.upload_rows(device);
    run_drafter(passes, options);
    const bool is_masked = std::ranges::any_of(plan.outputs, &StepOutput::is_masked);
    if (is_masked && !passes.empty()) fetch_drafts(plan, runs);
    const auto rows = static_cast<int32_t>(plan.rows.size());
    last_trunk = decode_only && rows <= decode_trunk.most_rows() ? &decode_trunk : &trunk;
    // The trunk changes state in place, so nothing after it may run out of memory and be retried.
    const StepResults results = head.prepare(plan, runs, std::move(values), options);
    last_trunk->run(rows, options, spans);
    places.commit();
    for (const Run& run : runs) {
      if (run.adapter) adapters.push_back(run.adapter);
    }
    last_reads = static_cast<int32_t>(plan.outputs.size());
    if (is_masked) {
      trunk_end = device.stamp();
    } else {
      queue_head();
    }
    if (executor.on_step) executor.on_step(runs, packed);
    packed.commit();
    return results;
  }

  void queue_head(std::span<const TokenMask> masks = {}) {
    head.queue(masks);
    if (experts) experts->fetch_counts();
  }

  /// Returns whether the step only decodes.
  bool upload(StepPlan& plan, const Buffer& to) {
    plan.epoch = places.next_epoch();
    const EncodedStep encoded = encode(plan, memory.limits, table);
    const std::span<std::byte> copy = staging.take<std::byte>(encoded.bytes);
    std::copy_n(table.begin(), copy.size(), copy.begin());
    device.upload(to.get(), copy.data(), copy.size());
    return encoded.decode_only;
  }

  void run_drafter(std::span<StepPlan> passes, const StepOptions& options) {
    float* next_logits = options.draft_logits;
    for (StepPlan& pass : passes) {
      const auto rows = static_cast<int32_t>(pass.rows.size());
      upload(pass, memory.draft_table);
      drafter.run(rows, options, spans);
      for (int32_t row = 0; next_logits != nullptr && row < rows; ++row) {
        device.download(next_logits, binder.draft_logits()[row],
                        geometry.vocabulary * sizeof(float));
        next_logits += geometry.vocabulary;
      }
    }
  }

  /// The drafter has written them into the rows of the step's table.
  void fetch_drafts(const StepPlan& plan, std::span<const Run> runs) {
    const std::span<StepRow> rows = staging.take<StepRow>(plan.rows.size());
    device.download(rows.data(), memory.table.get() + kFirstSectionOffset, rows.size_bytes());
    drafter_end = device.stamp();
    drafted_rows.clear();
    size_t reads = 0;
    for (const Run& run : runs) {
      reads += run.reads.size();
      const int32_t end = run.drafts > 0 ? plan.outputs[reads - 1].row + 1 : 0;
      drafted_rows.emplace_back(rows.subspan(end - run.drafts, run.drafts));
    }
  }

  const Executor& executor;
  Device& device;
  const Geometry& geometry;
  bool runs_ahead;
  Speculation speculation;
  std::span<const StepInput> inputs;
  AttributeLists lists;
  std::unique_ptr<ImageTower> tower;
  StepMemory memory;
  std::optional<ImageStore> images;
  Heap heap;
  PinnedSlabs streamed_pages;
  PagePlaces places;
  std::unique_ptr<ExpertCache> experts;
  Binder binder;
  /// Where a step is encoded, before its size is known.
  std::vector<std::byte> table;
  Staging staging;
  /// Holds the results of the steps that were overtaken.
  Staging spare_staging;
  DeviceTrace spans;
  BucketGraphs trunk;
  BucketGraphs decode_trunk;
  HeadStage head;
  BucketGraphs drafter;
  /// Those of the steps that may not have ended, whose requests may be gone.
  std::vector<std::shared_ptr<const Adapter>> adapters;
  BucketGraphs* last_trunk = nullptr;
  int32_t last_reads = 0;
  // These three are of the latest step with masked reads.
  std::unique_ptr<Timestamp> trunk_end;
  std::unique_ptr<Timestamp> drafter_end;
  /// For each run, the rows of its drafts.
  std::vector<std::span<const StepRow>> drafted_rows;
};

ExecutorOptions for_plans(ExecutorOptions options) {
  // A document and 255 candidates.
  constexpr int32_t kRuns = 256;
  options.runs = std::max(options.runs, kRuns);
  options.forks = true;
  return options;
}

Executor::Executor(Device& device, const Program& program, const DeviceWeights& weights,
                   const ExecutorOptions& options)
    : state_(std::make_unique<State>(*this, device, program, weights, options)) {}

Executor::~Executor() = default;

StepResults Executor::step(std::span<const Run> runs, const StepOptions& options) {
  const StepResults results = queue(runs, options);
  finish();
  return results;
}

StepResults Executor::queue(std::span<const Run> runs, const StepOptions& options) {
  if (runs.empty()) return {};
  const TraceSpan span("queue a step");
  state_->head.queue();
  return state_->queue(state_->pack(runs), runs, options);
}

StepResults Executor::overtake(std::span<const Run> runs, const StepOptions& options) {
  State& state = *state_;
  state.head.queue();
  const std::unique_ptr<Timestamp> earlier = state.device.stamp();
  const auto earlier_adapters = std::ssize(state.adapters);
  StepResults results;
  {
    const TraceSpan span("queue a step");
    PackedStep packed = state.pack(runs);
    std::swap(state.staging, state.spare_staging);
    state.staging.reset();
    results = state.queue(std::move(packed), runs, options);
  }
  const TraceSpan span("wait");
  earlier->await();
  state.adapters.erase(state.adapters.begin(), state.adapters.begin() + earlier_adapters);
  return results;
}

void Executor::queue_head(std::span<const TokenMask> masks) {
  const TraceSpan span("queue a head");
  state_->queue_head(masks);
}

bool Executor::is_trunk_done() const { return state_->trunk_end->is_reached(); }

std::vector<TokenId> Executor::await_drafts(size_t run) {
  state_->drafter_end->await();
  std::vector<TokenId> drafts;
  for (const StepRow& row : state_->drafted_rows.at(run)) drafts.push_back(row.token);
  return drafts;
}

void Executor::finish() {
  state_->head.queue();
  const TraceSpan span("wait");
  state_->device.synchronize();
  state_->staging.reset();
  state_->adapters.clear();
  state_->spans.flush();
}

std::vector<Launch> Executor::launches_of(std::span<const Run> runs) {
  const auto reads = static_cast<int32_t>(step(runs).reads.size());
  int32_t rows = 0;
  for (const Run& run : runs) rows += static_cast<int32_t>(run.tokens.size());
  std::vector<Launch> launches = state_->last_trunk->launches(rows);
  // A full slice has moved the table on, past its outputs.
  if (reads > 0 && reads <= limits().slice / 2)
    std::ranges::copy(state_->head.launches(reads), std::back_inserter(launches));
  return launches;
}

uint64_t Executor::scan_and_head_bytes() const { return state_->memory.scan_and_head_bytes; }
Heap& Executor::heap() { return state_->heap; }
Blocks Executor::blocks() const { return {state_->memory.heap.get()}; }
std::byte* Executor::address_of(BlockId block) { return state_->address_of(block); }
uint64_t Executor::cache_bytes() const { return state_->memory.cache_bytes; }
const Geometry& Executor::geometry() const { return state_->geometry; }
const StepLimits& Executor::limits() const { return state_->memory.limits; }
bool Executor::runs_ahead() const { return state_->runs_ahead; }
const Speculation& Executor::speculation() const { return state_->speculation; }
ExpertCounts Executor::expert_counts() const {
  return state_->experts ? state_->experts->counts() : ExpertCounts();
}
int32_t Executor::most_image_tokens() const {
  return state_->images ? state_->memory.image_tokens : 0;
}
int64_t Executor::encoded_images() const { return state_->images ? state_->images->encoded() : 0; }
int64_t Executor::expert_slots() const {
  return state_->experts ? state_->experts->open_slots() : 0;
}
std::string Executor::expert_split() const {
  return state_->experts ? describe_split(state_->memory) : "";
}
int32_t Executor::context() const { return state_->memory.context; }
const Heap& Executor::heap() const { return state_->heap; }

}  // namespace reprise
