#include "kernels/device/cuda/pinned_memory.h"

#include <algorithm>

#include <cuda_runtime_api.h>
#include <sys/mman.h>

#include "kernels/device/cpu/host.h"
#include "kernels/device/cpu/thread_pool.h"
#include "kernels/support/format.h"
#include "kernels/support/rows.h"

namespace reprise::cuda {
namespace {

constexpr size_t kSmallPageBytes = 4096;
constexpr size_t kHugePageBytes = 2 << 20;

bool can_register() {
  int can = 0;
  cudaDeviceGetAttribute(&can, cudaDevAttrCanUseHostPointerForRegisteredMem, 0);
  return can != 0;
}

// cudaMallocHost holds up every thread's launches while the system finds and zeroes its pages.
// With that done beforehand, they wait a twentieth as long.
Buffer map_and_register(size_t bytes) {
  // Zeroing a mixture's experts would take one core many seconds.
  constexpr size_t kBytesInTask = size_t{1} << 30;
  const auto tasks = static_cast<int32_t>(divide_up(bytes, kBytesInTask));
  cpu::ThreadPool threads(std::min(tasks, cpu::usable_cores()));
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, bytes, MADV_HUGEPAGE);
  // Or a child process would leave this one with copies of the pages that the GPU reaches.
  madvise(memory, bytes, MADV_DONTFORK);
  auto* first = static_cast<std::byte*>(memory);
  threads.run(tasks, [&](int32_t task) {
    const size_t end = std::min(bytes, (task + 1) * kBytesInTask);
    for (size_t at = task * kBytesInTask; at < end; at += kSmallPageBytes) first[at] = {};
  });
  if (cudaHostRegister(memory, bytes, cudaHostRegisterMapped) != cudaSuccess) {
    cudaGetLastError();
    munmap(memory, bytes);
    return nullptr;
  }
  return {first, [bytes](std::byte* address) {
            cudaHostUnregister(address);
            munmap(address, bytes);
          }};
}

}  // namespace

Buffer allocate_pinned(size_t bytes) {
  if (bytes >= kHugePageBytes && can_register()) {
    if (Buffer buffer = map_and_register(bytes)) return buffer;
  }
  void* memory = nullptr;
  if (cudaMallocHost(&memory, std::max<size_t>(bytes, 1)) != cudaSuccess) {
    cudaGetLastError();
    throw OutOfMemory(text("not enough host memory to pin {}", mebibytes(bytes)));
  }
  return {static_cast<std::byte*>(memory), [](std::byte* address) { cudaFreeHost(address); }};
}

}  // namespace reprise::cuda
