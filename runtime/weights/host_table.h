#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/device/device.h"
#include "kernels/ngrams/table_reader.h"
#include "runtime/program/program.h"
#include "runtime/weights/stored_tensor.h"

namespace reprise {

namespace rpx {
struct Weight;
}

/// A weight that stays in the checkpoint's mapped files, of which a step reads only a few rows. The
/// system keeps it in memory while there is room.
class HostTable {
 public:
  /// `tensors` are the program's, and point into `files`. Both are empty if its weights are random.
  HostTable(Device& device, const Program& program, const rpx::Weight& weight,
            std::span<const StoredTensor> tensors, std::shared_ptr<const void> files);
  ~HostTable();

  /// Reads all of it into memory now. Otherwise each row comes from the disk at its first use.
  void read_in() const;
  /// For up to that many rows at a time. It lasts as long as the table.
  TableReader& reader(int32_t capacity);

 private:
  class Reader;
  /// Rows of one tensor.
  struct Shard {
    StoredTensor tensor;
    int32_t tensor_row;
    int32_t table_row;
  };

  StoredTensor seeded(const Program& program, const rpx::Weight& weight, uint32_t tensor);
  /// A row's tensor, and its index there.
  std::pair<const StoredTensor&, int32_t> find(int32_t row) const;
  /// Rows are scattered, so each would otherwise wait for memory by itself.
  void prefetch_row(int32_t row) const;
  void read_row(int32_t row, std::span<float> values) const;

  Device& device_;
  int32_t rows_;
  int32_t columns_;
  std::vector<Shard> shards_;
  /// What the shards point into.
  std::vector<std::shared_ptr<const void>> memory_;
  std::vector<std::unique_ptr<Reader>> readers_;
};

}  // namespace reprise
