#include "kernels/device/cuda/forms.h"
#include "kernels/linear/matrix_cuda.cuh"

namespace reprise::cuda {
namespace {

constexpr int32_t kThreads = 128;

struct Copied {
  const Bf16* values;

  __device__ void write(Bf16* to, int64_t index) const { copy_vector(to, values + index); }
};

struct Drawn {
  UniformStream stream;

  __device__ void write(Bf16* to, int64_t index) const {
    Vector vector;
    for (int32_t i = 0; i < kVector; ++i) vector[i] = stream.at(index + i);
    vector.store(to);
  }
};

// One block for each row. The columns that pad the last tile become zeros.
template <typename Source>
__global__ void write_rows(Matrix matrix, int32_t first_row, Source source) {
  await_inputs();
  const int32_t padded = tiles_per_strip(matrix) * kTileColumns;
  for (int32_t column = threadIdx.x * kVector; column < padded; column += kThreads * kVector) {
    Bf16* to = element_at(matrix, first_row + blockIdx.x, column);
    if (column < matrix.columns) {
      source.write(to, int64_t{blockIdx.x} * matrix.columns + column);
    } else {
      Vector{}.store(to);
    }
  }
}

}  // namespace

size_t matrix_bytes(const Matrix& matrix) {
  return sizeof(WeightTile) * strips_of(matrix) * tiles_per_strip(matrix);
}

void store_rows(const Gpu& gpu, const Matrix& matrix, int32_t first_row, int32_t rows,
                const Bf16* values) {
  enqueue(gpu, write_rows<Copied>, {dim3(rows), kThreads}, matrix, first_row, {values});
}

void randomise_rows(const Gpu& gpu, const Matrix& matrix, int32_t first_row, int32_t rows,
                    UniformStream values) {
  enqueue(gpu, write_rows<Drawn>, {dim3(rows), kThreads}, matrix, first_row, {values});
}

}  // namespace reprise::cuda
