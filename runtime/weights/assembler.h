#pragma once

#include <memory>
#include <vector>

#include "kernels/device/cpu/thread_pool.h"
#include "kernels/device/device.h"
#include "runtime/program/program.h"
#include "runtime/weights/stored_tensor.h"

namespace reprise {

namespace rpx {
struct Weight;
}

/// Writes weights to a device a piece at a time, from a checkpoint's tensors or, without any, from
/// seeds.
class Assembler {
 public:
  /// `tensors` stand for the program's, in order.
  Assembler(Device& device, const Program& program, std::vector<const StoredTensor*> tensors);

  /// The weight without its memory. The halves of one with two encodings get theirs one by one.
  Matrix describe(const rpx::Weight& weight) const;
  void assemble(const rpx::Weight& weight, const Matrix& target);

 private:
  /// Consecutive rows of a tensor, and where they go in a weight.
  struct RowRun {
    uint32_t tensor;
    int32_t tensor_row;
    int32_t weight_row;
    int32_t rows;
  };

  UniformStream stream_of(const RowRun& run) const;
  void write_vector(const Matrix& vector, const RowRun& run);
  void write_halves(const Matrix& matrix, const RowRun& run);
  void write_matrix(const Matrix& matrix, const RowRun& run);
  void convert(const Matrix& matrix, const StoredTensor& tensor, int32_t first_row, int32_t rows);

  Device& device_;
  const rpx::Program& program_;
  std::vector<const StoredTensor*> tensors_;
  std::vector<std::byte> piece_;
  /// Started by the first conversion.
  std::unique_ptr<cpu::ThreadPool> converters_;
};

}  // namespace reprise
