#include "runtime/executor/executor.h"

#include <algorithm>

#include "runtime/executor/bind.h"
#include "runtime/executor/bucket_graphs.h"
#include "runtime/executor/packer.h"
#include "runtime/executor/step_memory.h"
#include "runtime/program/program_generated.h"

namespace reprise {
namespace {

// Each attention layer's rotation frequencies, in device memory.
struct RopeTables {
  RopeTables(Device& device, const Program& program) {
    const Geometry geometry = program.geometry();
    const size_t pitch = geometry.attention.head_size / 2 * sizeof(float);
    memory = device.allocate(pitch * geometry.attention_layers, "the rotation frequencies");
    by_layer.resize(geometry.attention_layers);
    for (const rpx::Operation* operation : *program.root().trunk()->operations()) {
      const rpx::RopeAppend* rope = operation->op_as_RopeAppend();
      if (rope == nullptr) continue;
      std::byte* table = memory.get() + pitch * rope->layer();
      device.upload(table, rope->frequencies()->data(),
                    rope->frequencies()->size() * sizeof(float));
      by_layer[rope->layer()] = reinterpret_cast<const float*>(table);
    }
  }

  Buffer memory;
  std::vector<const float*> by_layer;
};

// Device memory with a staging copy, to fetch its first elements.
template <typename T>
struct Download {
  Download(Device& device, const Buffer& source, size_t capacity)
      : from(source.get()), staging(device.allocate_staging(capacity * sizeof(T))) {}

  std::span<const T> fetch(Device& device, size_t count) const {
    if (count != 0) device.download(staging.get(), from, count * sizeof(T));
    return {reinterpret_cast<const T*>(staging.get()), count};
  }

  const std::byte* from;
  Buffer staging;
};

}  // namespace

struct Executor::State {
  State(Device& owner, const Program& program, const DeviceWeights& weights,
        const ExecutorOptions& options)
      : device(owner),
        geometry(program.geometry()),
        rope(device, program),
        memory(device, program, options),
        heap(BlockLayout(geometry), memory.heap_bytes),
        binder{program, weights, memory, rope.by_layer},
        table(device.allocate_staging(table_bytes(memory.limits))),
        results(device, memory.results, memory.limits.rows),
        target_logprobs(device, memory.target_logprobs, memory.limits.targets),
        trunk(device, memory.limits.rows,
              [this](int32_t rows) { return binder.trunk(rows, false); }),
        decode_trunk(device, std::min(memory.limits.rows, memory.limits.runs * kRowChainRows),
                     [this](int32_t rows) { return binder.trunk(rows, true); }),
        head(device, memory.limits.slice, [this](int32_t rows) { return binder.head(rows); }) {
    device.synchronize();
  }

  void run_trunk(const StepPlan& plan, bool eager) {
    const EncodedStep encoded =
        encode(plan, memory.limits, {table.get(), table_bytes(memory.limits)});
    device.upload(memory.table.get(), table.get(), encoded.bytes);
    const auto rows = static_cast<int32_t>(plan.rows.size());
    const bool decodes = encoded.decode_only && rows <= decode_trunk.most_rows();
    (decodes ? decode_trunk : trunk).run(rows, eager);
  }

  void run_head(int32_t outputs, const StepOptions& options) {
    const Rows<const float> logits = binder.logits();
    for (int32_t first = 0; first < outputs; first += memory.limits.slice) {
      const int32_t count = std::min(memory.limits.slice, outputs - first);
      head.run(count, options.eager);
      if (options.logits == nullptr) continue;
      const Rows<float> copies{options.logits, logits.width, logits.width};
      for (int32_t row = 0; row < count; ++row) {
        device.download(copies[first + row], logits[row], logits.width * sizeof(float));
      }
    }
  }

  Device& device;
  Geometry geometry;
  RopeTables rope;
  StepMemory memory;
  Heap heap;
  Binder binder;
  Buffer table;
  Download<OutputResult> results;
  Download<float> target_logprobs;
  BucketGraphs trunk;
  BucketGraphs decode_trunk;
  BucketGraphs head;
};

Executor::Executor(Device& device, const Program& program, const DeviceWeights& weights,
                   const ExecutorOptions& options)
    : state_(std::make_unique<State>(device, program, weights, options)) {}

Executor::~Executor() = default;

StepResults Executor::step(std::span<const Run> runs, const StepOptions& options) {
  if (runs.empty()) return {};
  State& state = *state_;
  PackedStep packed = pack(runs, state.heap, state.geometry, limits(), context());
  const StepPlan& plan = packed.plan;
  state.run_trunk(plan, options.eager);
  state.run_head(static_cast<int32_t>(plan.outputs.size()), options);
  const StepResults results{state.results.fetch(state.device, plan.outputs.size()),
                            state.target_logprobs.fetch(state.device, plan.targets.size())};
  packed.commit();
  state.device.synchronize();
  return results;
}

const Geometry& Executor::geometry() const { return state_->geometry; }
const StepLimits& Executor::limits() const { return state_->memory.limits; }
int32_t Executor::context() const { return state_->memory.context; }
const Heap& Executor::heap() const { return state_->heap; }

}  // namespace reprise
