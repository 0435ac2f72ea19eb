#include "runtime/executor/step_memory.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "kernels/device/cpu/host.h"
#include "kernels/readout/readout.h"
#include "kernels/step/step_plan.h"
#include "kernels/support/format.h"
#include "runtime/executor/image_store.h"
#include "runtime/executor/mask_layout.h"
#include "runtime/executor/packer.h"
#include "runtime/operations/bound_operation.h"

namespace reprise {
namespace {

struct Need {
  Buffer StepMemory::* buffer;
  uint64_t bytes;
};

/// The memory that steps of some size take besides their sequences.
struct Needs {
  /// Without a device it leaves out the workspaces.
  Needs(const Device* device, const Program& program, const StepLimits& limits,
        int32_t image_tokens = 0) {
    const Computation& computation = program.computation();
    // A drafter and a tower have ended when the trunk begins, so they share their arenas.
    if (image_tokens > 0) trunk_bytes = ImageTower::arena_bytes(*program.tower(), image_tokens);
    for (const Stage& stage : computation.stages) {
      uint64_t& bytes = stage.rows == Stage::RowSet::kStep ? trunk_bytes : head_bytes;
      bytes = std::max(bytes, stage.row_bytes * most_rows_of(stage, limits));
    }
    for (const StepInput& input : computation.inputs)
      inputs.push_back(input.entry_bytes() *
                       (input.per == StepInput::Scope::kRead ? limits.slice : limits.rows));
    if (device != nullptr) size_workspaces(*device, program, {.limits = limits});
    fixed = {{&StepMemory::table, table_bytes(limits)},
             {&StepMemory::trunk_arena, trunk_bytes},
             {&StepMemory::head_arena, head_bytes},
             {&StepMemory::results, limits.rows * sizeof(OutputResult)},
             {&StepMemory::target_logprobs, limits.targets * sizeof(float)},
             {&StepMemory::draft_table, program.geometry().has_drafter ? table_bytes(limits) : 0},
             {&StepMemory::accepted, limits.rows * sizeof(int32_t)},
             {&StepMemory::masks, MaskLayout(limits, program.geometry()).bytes(limits.slice)}};
    if (image_tokens == 0) return;
    const uint64_t page_bytes =
        sizeof(Bf16) * kImagePageTokens * program.tower()->geometry().hidden;
    fixed.push_back(
        {&StepMemory::embeddings, page_bytes * ImageStore::pages_for(image_tokens, limits.rows)});
  }

  void size_workspaces(const Device& device, const Program& program, const Step& step) {
    readout_bytes =
        device.workspace_bytes(ReadoutArgs{step, {.width = program.geometry().vocabulary}});
    const OperandAddresses nowhere;
    for (const Stage& stage : program.computation().stages) {
      for (const Operation& operation : stage.operations) {
        const OperationKind& kind = *operation.kind;
        if (!kind.has_workspace) continue;
        const Launch launch = kind.bind(
            {program.view(stage, operation), nowhere, step, {most_rows_of(stage, step.limits)}});
        workspaces[kind.kernel] =
            std::max<uint64_t>(workspaces[kind.kernel], device.workspace_bytes(launch));
        if (keeps_folded_state(program.computation(), operation))
          scan_bytes = std::max(scan_bytes, workspaces[kind.kernel]);
      }
    }
  }

  static bool keeps_folded_state(const Computation& computation, const Operation& operation) {
    return std::ranges::any_of(operation.operands, [&](const Operand& operand) {
      return operand.kind == Operand::Kind::kPlane &&
             computation.planes[operand.index].retention == Retention::kFolded;
    });
  }

  uint64_t total() const {
    uint64_t sum = readout_bytes;
    for (const Need& need : fixed) sum += need.bytes;
    for (const auto& [kernel, bytes] : workspaces) sum += bytes;
    for (const uint64_t bytes : inputs) sum += bytes;
    return sum;
  }

  uint64_t trunk_bytes = 0;
  uint64_t head_bytes = 0;
  uint64_t readout_bytes = 0;
  /// The largest of the workspaces for a folded plane.
  uint64_t scan_bytes = 0;
  std::vector<Need> fixed;
  std::map<std::string_view, uint64_t> workspaces;
  std::vector<uint64_t> inputs;
};

/// What sequences take on the device and on the host.
struct SequenceBytes {
  SequenceBytes(const Geometry& geometry, const ExecutorOptions& options)
      : layout(geometry.state),
        sequence_count(options.sequences),
        drafts(std::max(options.spec - 1, 0)),
        resident_pages(options.kv_resident > 0 && layout.has(BlockKind::kPage)
                           ? options.kv_resident / kPageRows
                           : INT32_MAX) {}

  int64_t streamed_pages(int32_t length) const {
    return std::max(divide_up(length, kPageRows) - resident_pages, 0);
  }
  PageWindow window(int64_t places, int32_t length) const {
    return {layout, static_cast<int32_t>(places), streamed_pages(length), sequence_count};
  }
  /// A copy of an open page takes one more place.
  int64_t least_places(int32_t length) const {
    return streamed_pages(length) > 0 ? streamed_pages(length) + 1 : 0;
  }
  uint64_t heap_bytes(int32_t sequences, int32_t length) const {
    return layout.heap_bytes(sequences, length, resident_pages, drafts);
  }
  uint64_t of_one(int32_t length) const {
    return heap_bytes(1, length) + window(least_places(length), length).bytes;
  }
  uint64_t on_host(int32_t length) const {
    return least_places(length) * layout.block_bytes(BlockKind::kPage) + 2 * layout.slab_bytes();
  }

  StateLayout layout;
  int32_t sequence_count;
  int32_t drafts;
  int32_t resident_pages;
};

void check(const ExecutorOptions& options, const Geometry& geometry) {
  const auto within = [](const char* name, int32_t value, int32_t least, int32_t most) {
    if (value < least || value > most) {
      fail("{} is {}; it must be from 1 to {}", name, grouped(value), grouped(most));
    }
  };
  within("‹step_rows›", options.step_rows, 0, kMaxStepRows);
  within("the number of runs in a step", options.runs, 1, kMaxRuns);
  within("the number of sequences", options.sequences, 1, kMaxRuns);
  if (options.spec < 0 || options.spec > kMaxSpec)
    fail("‹spec› is {}; it must be from 0 to {}", options.spec, kMaxSpec);
  if (options.kv_resident != 0 && options.kv_resident < kPageRows)
    fail("‹kv_resident› is {}; it must be at least a page of {}", options.kv_resident, kPageRows);
  if (options.context < 0 || options.context > geometry.max_positions) {
    fail("‹context› is {}; the model supports {} tokens", grouped(options.context),
         grouped(geometry.max_positions));
  }
}

int32_t wanted_context(const Geometry& geometry, const ExecutorOptions& options) {
  return options.context != 0 ? options.context : geometry.max_positions;
}

int32_t image_tokens_for(const Program& program, const ExecutorOptions& options) {
  if (program.tower() == nullptr) return 0;
  return std::min(tower_shape_of(*program.tower()).limited_to(options.image_tokens).most_tokens(),
                  wanted_context(program.geometry(), options));
}

StepLimits choose_limits(const Device* device, DeviceKind kind, uint64_t available,
                         const Program& program, const ExecutorOptions& options) {
  const Geometry& geometry = program.geometry();
  check(options, geometry);
  const int32_t context = wanted_context(geometry, options);
  const SequenceBytes sequences(geometry, options);
  const auto limits_at = [&](int32_t rows) {
    StepLimits limits = limits_for(geometry, rows, options.runs, context);
    // Each draft has its own list of seen tokens, and may have its own splits.
    for (const auto& [limit, most] : {std::pair{&limits.seen, 1 << 20}, {&limits.splits, 2048}})
      *limit = std::max(*limit, std::min(*limit * (sequences.drafts + 1), most));
    const int64_t places = sequences.least_places(context);
    if (places > 0)
      limits.streamed = static_cast<int32_t>(
          std::min<int64_t>(options.sequences * places + 2 * limits.runs, 1 << 22));
    return limits;
  };
  if (options.step_rows != 0) return limits_at(options.step_rows);

  // Long steps are only faster, so they give way to the context: all of it if it was asked for,
  // else to three quarters of the memory. Shorter steps would leave a tower's arena as it is, so
  // that counts only against a context that was asked for.
  const int32_t image_tokens = options.context != 0 ? image_tokens_for(program, options) : 0;
  constexpr int32_t kFewestRows = 32;
  uint64_t for_sequences = sequences.of_one(context);
  if (options.context == 0) for_sequences = std::min(for_sequences, available / 4 * 3);
  int32_t rows = kind == DeviceKind::kCuda ? kGpuStepRows : kCpuStepRows;
  while (rows > kFewestRows &&
         Needs(device, program, limits_at(rows), image_tokens).total() + for_sequences >
             available) {
    rows /= 2;
  }
  return limits_at(rows);
}

// A fork copies a page and may begin another. Some pass on a state, and a few are kept.
uint64_t fork_bytes(const StateLayout& layout, const StepLimits& limits) {
  constexpr int32_t kKept = 8;
  const uint64_t pages = 2 * limits.runs + limits.rows / kPageRows;
  return pages * layout.block_bytes(BlockKind::kPage) +
         limits.runs * layout.block_bytes(BlockKind::kHandoff) +
         layout.heap_bytes(kKept, kChunkRows);
}

// Half of what is free, but no more than a million tokens take with their ladder.
uint64_t usual_cache_bytes(const StateLayout& layout, uint64_t free) {
  return std::min(free / 2,
                  4096 * (layout.checkpoint_bytes() + 4 * layout.block_bytes(BlockKind::kPage)));
}

// 0 if not even one token fits.
int32_t longest_that_fits(const SequenceBytes& sequences, uint64_t bytes, uint64_t host_bytes,
                          int32_t most) {
  const auto lengths = std::views::iota(1, most + 1);
  const auto fits = [&](int32_t length) {
    return sequences.of_one(length) <= bytes &&
           (sequences.streamed_pages(length) == 0 || sequences.on_host(length) <= host_bytes);
  };
  return static_cast<int32_t>(std::ranges::partition_point(lengths, fits) - lengths.begin());
}

// `available` is what the steps' own buffers leave.
MemorySizes divide_memory(const StepLimits& limits, uint64_t available, uint64_t host_bytes,
                          const Geometry& geometry, const ExecutorOptions& options,
                          const ExpertSizes& experts) {
  MemorySizes sizes{limits};
  const SequenceBytes sequences(geometry, options);
  const StateLayout& layout = sequences.layout;
  uint64_t room = std::min(available, Heap::kMaxBytes);
  sizes.experts = ExpertRoom(experts, options.expert_cache, room);
  room -= sizes.experts.own_bytes();
  sizes.streamed_bytes = std::min(host_bytes / 2, Heap::kMaxBytes);
  sizes.context =
      longest_that_fits(sequences, room, sizes.streamed_bytes, wanted_context(geometry, options));
  if (sizes.context < options.context && sequences.of_one(options.context) <= room) {
    throw OutOfMemory(
        text("not enough host memory to stream a ‹context› of {}: {} needed, and half of what is "
             "free is {}",
             grouped(options.context), mebibytes(sequences.on_host(options.context)),
             mebibytes(sizes.streamed_bytes)));
  }
  if (sizes.context == 0 || sizes.context < options.context) {
    const int32_t asked = std::max(options.context, 1);
    throw OutOfMemory(
        text("not enough memory for a ‹context› of {}: {} needed, {} MiB left, "
             "which holds {} tokens",
             grouped(asked), mebibytes(sequences.of_one(asked)),
             grouped(static_cast<int64_t>(room >> 20)), grouped(sizes.context)));
  }
  if (const int64_t least = sequences.least_places(sizes.context); least > 0) {
    const auto more = static_cast<int64_t>((room - sequences.of_one(sizes.context)) / 4 /
                                           sequences.window(least, sizes.context).place_bytes());
    sizes.window =
        sequences.window(std::min<int64_t>(least + more, limits.streamed), sizes.context);
    sizes.resident_pages = sequences.resident_pages;
    room -= sizes.window.bytes;
  }
  const uint64_t for_forks = options.forks ? fork_bytes(layout, limits) : 0;
  const uint64_t shared_room = room;
  // Many sequences may not push out the last of the experts, though a single long one may.
  const bool shares = experts.layers > 0;
  if (shares) room = std::max(room / 4 * 3, sequences.heap_bytes(1, sizes.context));
  sizes.heap_bytes =
      std::min(sequences.heap_bytes(options.sequences, sizes.context) + for_forks, room);
  if (options.has_cache) {
    const uint64_t spare = usual_cache_bytes(layout, shares ? room / 3 : room - sizes.heap_bytes);
    // The cache may also fill the room of sequences that are not there, and gives it back on
    // demand. Experts make better use of that.
    sizes.cache_bytes = options.cache_bytes.value_or(spare + (shares ? 0 : sizes.heap_bytes / 2));
    // A step's checkpoints exist for a moment before the cache makes room for them.
    const uint64_t in_passing = (limits.rows / 256 + 16) * layout.slab_bytes();
    sizes.heap_bytes +=
        std::min(options.cache_bytes.value_or(spare) + in_passing, room - sizes.heap_bytes);
  }
  sizes.heap_bytes -= sizes.heap_bytes % kBlockUnit;
  sizes.experts.share(sizes.heap_bytes, shared_room);
  sizes.window.first = sizes.experts.shared_bytes / kBlockUnit;
  return sizes;
}

}  // namespace

std::string describe_split(const MemorySizes& sizes) {
  const ExpertRoom& room = sizes.experts;
  const ExpertSizes& all = room.sizes;
  const uint64_t taken = room.slots * all.slot_bytes;
  const uint64_t yielded =
      taken + sizes.heap_bytes - std::min(taken + sizes.heap_bytes, room.shared_bytes);
  return text(
      "the device holds up to {} of {} experts in {}, and fetches the others from {} of host "
      "memory{}",
      grouped(room.count), grouped(all.count()), mebibytes(taken), mebibytes(all.bytes()),
      yielded > 0 ? text("; sequences and the cache may take {} of that room", mebibytes(yielded))
                  : "");
}

MemorySizes expected_sizes(DeviceKind kind, uint64_t available, uint64_t host_bytes,
                           const Program& program, const ExecutorOptions& options,
                           const Device* device, const ExpertSizes& experts) {
  const StepLimits limits = choose_limits(
      device, kind, available - std::min(available, experts.least_bytes()), program, options);
  const int32_t image_tokens = image_tokens_for(program, options);
  available -= std::min(available, Needs(device, program, limits, image_tokens).total());
  MemorySizes sizes =
      divide_memory(limits, available, host_bytes, program.geometry(), options, experts);
  sizes.image_tokens = image_tokens;
  return sizes;
}

StepMemory::StepMemory(Device& device, const Program& program, const ExecutorOptions& options,
                       const ExpertSizes& expert_sizes) {
  const Geometry& geometry = program.geometry();
  const uint64_t available = device.available_bytes();
  limits =
      choose_limits(&device, device.kind(),
                    available - std::min(available, expert_sizes.least_bytes()), program, options);

  const Needs needs(&device, program, limits, image_tokens_for(program, options));
  const std::string purpose = text("steps of {} rows (‹step_rows›)", grouped(limits.rows));
  const auto zeros = [&](uint64_t bytes) {
    Buffer buffer = device.allocate(bytes, purpose);
    device.fill(buffer.get(), 0, bytes);
    return buffer;
  };
  for (const Need& need : needs.fixed) this->*need.buffer = device.allocate(need.bytes, purpose);
  readout_workspace = zeros(needs.readout_bytes);
  for (const auto& [kernel, bytes] : needs.workspaces) workspaces[kernel] = zeros(bytes);
  for (const uint64_t bytes : needs.inputs) inputs.push_back(zeros(bytes));

  MemorySizes::operator=(divide_memory(limits, device.available_bytes(), cpu::usable_memory(),
                                       geometry, options, expert_sizes));
  image_tokens = image_tokens_for(program, options);
  scan_and_head_bytes = needs.scan_bytes + needs.head_bytes;
  heap = device.allocate(experts.shared_bytes + window.bytes + experts.own_bytes(),
                         "sequences (‹context›, ‹parallel›)");
}

}  // namespace reprise
