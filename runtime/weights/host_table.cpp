#include "runtime/weights/host_table.h"

#include <algorithm>

#include <sys/mman.h>

#include "kernels/codecs/seeded_blocks.h"
#include "kernels/device/cpu/floats.h"
#include "kernels/device/cpu/host.h"
#include "kernels/device/cpu/thread_pool.h"
#include "kernels/support/format.h"
#include "runtime/program/weight_encodings.h"

namespace reprise {
namespace {

/// More threads than this only wait for memory or for the disk.
int32_t table_threads() { return std::min(cpu::usable_cores(), 16); }

constexpr size_t kSystemPageBytes = 4096;

void advise(std::span<const std::byte> bytes, int advice) {
  const size_t before = reinterpret_cast<uintptr_t>(bytes.data()) % kSystemPageBytes;
  ::madvise(const_cast<std::byte*>(bytes.data()) - before, before + bytes.size(), advice);
}

}  // namespace

class HostTable::Reader final : public TableReader {
 public:
  Reader(const HostTable& table, int32_t most_rows)
      : table_(table),
        wanted_(table.device_.allocate_staging(sizeof(int32_t) * (1 + most_rows))),
        values_(table.device_.allocate_staging(sizeof(Bf16) * most_rows * table.columns_)),
        threads_(table_threads()) {
    table_rows = table.rows_;
    columns = table.columns_;
    capacity = most_rows;
    wanted = reinterpret_cast<int32_t*>(wanted_.get());
    values = reinterpret_cast<Bf16*>(values_.get());
  }

  void read() noexcept override {
    // A decode step's rows are too few to be worth waking a thread.
    constexpr int32_t kRowsInTask = 128;
    const int32_t count = wanted[0];
    threads_.run(divide_up(count, kRowsInTask), [&](int32_t task) {
      std::vector<float> row(columns);
      const int32_t end = std::min(count, (task + 1) * kRowsInTask);
      for (int32_t i = task * kRowsInTask; i < end; ++i) table_.prefetch_row(wanted[1 + i]);
      for (int32_t i = task * kRowsInTask; i < end; ++i) {
        table_.read_row(wanted[1 + i], row);
        cpu::narrow(row, values + int64_t{i} * columns);
      }
    });
  }

 private:
  const HostTable& table_;
  Buffer wanted_;
  Buffer values_;
  cpu::ThreadPool threads_;
};

HostTable::HostTable(Device& device, const Program& program, const rpx::Weight& weight,
                     std::span<const StoredTensor> tensors, std::shared_ptr<const void> files)
    : device_(device),
      rows_(static_cast<int32_t>(weight.rows())),
      columns_(static_cast<int32_t>(weight.columns())),
      memory_{std::move(files)} {
  int32_t filled = 0;
  for (const rpx::WeightPart* part : *weight.parts()) {
    shards_.push_back(
        {tensors.empty() ? seeded(program, weight, part->tensor()) : tensors[part->tensor()],
         static_cast<int32_t>(part->first_row()), filled});
    filled += static_cast<int32_t>(part->run_rows());
    // Or the system would read a megabyte or so around each row.
    advise(shards_.back().tensor.bytes, MADV_RANDOM);
  }
}

HostTable::~HostTable() = default;

StoredTensor HostTable::seeded(const Program& program, const rpx::Weight& weight, uint32_t tensor) {
  const rpx::Tensor& record = *program.root().tensors()->Get(tensor);
  const WeightEncoding encoding = encodings_of(weight)[0];
  const Codec codec = codec_of(encoding);
  const int64_t rows = record.shape()->Get(0);
  const int64_t blocks = rows * columns_ / codec.block_columns;
  const auto size = static_cast<uint64_t>(blocks * codec.block_bytes);
  if (size > cpu::usable_memory()) {
    throw OutOfMemory(text("not enough host memory for the random table {}: {} needed, {} left",
                           record.name()->string_view(), mebibytes(size),
                           mebibytes(cpu::usable_memory())));
  }
  const std::shared_ptr<uint8_t[]> bytes = std::make_unique_for_overwrite<uint8_t[]>(size);
  memory_.push_back(bytes);
  advise(std::as_bytes(std::span(bytes.get(), size)), MADV_HUGEPAGE);

  const UniformStream values{tensor, record.random_low(), record.random_high()};
  const auto fill = [&](const auto& write) {
    constexpr int64_t kBlocksInTask = 1 << 16;
    cpu::ThreadPool(table_threads())
        .run(static_cast<int32_t>(divide_up(blocks, kBlocksInTask)), [&](int32_t task) {
          for (int64_t i = task * kBlocksInTask; i < std::min(blocks, (task + 1) * kBlocksInTask);
               ++i)
            write(i, &bytes[i * codec.block_bytes]);
        });
  };
  if (encoding == WeightEncoding::kBf16) {
    fill([&](int64_t index, uint8_t* to) {
      *reinterpret_cast<Bf16*>(to) = to_bf16(values.at(index));
    });
  } else {
    const SeededBlocks packed(encoding, values);
    fill([&](int64_t index, uint8_t* to) { packed.write(index, to); });
  }
  return {.type = "BF16",
          .shape = {rows, columns_},
          .bytes = std::as_bytes(std::span(bytes.get(), size)),
          .packing = encoding};
}

void HostTable::read_in() const {
  for (const Shard& shard : shards_) {
    const std::span bytes = shard.tensor.bytes;
    advise(bytes, MADV_NORMAL);
    for (size_t at = 0; at < bytes.size(); at += kSystemPageBytes) [[maybe_unused]]
      const std::byte touched = *static_cast<const volatile std::byte*>(&bytes[at]);
    advise(bytes, MADV_RANDOM);
  }
}

std::pair<const StoredTensor&, int32_t> HostTable::find(int32_t row) const {
  const Shard& shard = *(std::ranges::upper_bound(shards_, row, {}, &Shard::table_row) - 1);
  return {shard.tensor, shard.tensor_row + (row - shard.table_row)};
}

void HostTable::prefetch_row(int32_t row) const {
  constexpr size_t kLineBytes = 64;
  const auto [tensor, within] = find(row);
  if (tensor.quantised) return;
  const std::span bytes = tensor.row_bytes(within);
  for (size_t at = 0; at < bytes.size(); at += kLineBytes) __builtin_prefetch(&bytes[at]);
  __builtin_prefetch(&bytes.back());
}

void HostTable::read_row(int32_t row, std::span<float> values) const {
  const auto [tensor, within] = find(row);
  reprise::read_row(tensor, within, values);
}

TableReader& HostTable::reader(int32_t capacity) {
  if (readers_.empty() || readers_.back()->capacity < capacity)
    readers_.push_back(std::make_unique<Reader>(*this, capacity));
  return *readers_.back();
}

}  // namespace reprise
