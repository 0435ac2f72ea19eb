#include <cstring>
#include <new>

#include <sys/mman.h>

#include "kernels/device/back_ends.h"
#include "kernels/device/cpu/cpu.h"
#include "kernels/device/cpu/host.h"
#include "kernels/linear/matrix_cpu.h"
#include "kernels/support/format.h"

namespace reprise {
namespace {

constexpr int32_t kMaxThreads = 1024;

class CpuGraph final : public Graph {
 public:
  CpuGraph(cpu::Cpu& context, std::span<const Launch> launches)
      : cpu_(context), operations_(launches.begin(), launches.end()) {}

  void replay() override {
    for (const Launch& launch : operations_) launch.run_on(cpu_);
  }

 private:
  cpu::Cpu& cpu_;
  std::vector<Launch> operations_;
};

class CpuTimestamp final : public Timestamp {
 public:
  void await() const override {}
  bool is_reached() const override { return true; }
  std::chrono::steady_clock::time_point time() const override { return time_; }

 private:
  std::chrono::steady_clock::time_point time_ = std::chrono::steady_clock::now();
};

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const DeviceOptions& options)
      : Device(options.memory_limit), cpu_{cpu::choose_simd(options.kernels)} {
    cpu_.activations = ActivationTable(options.activations, CpuDevice::product_units());
    CpuDevice::set_threads(options.threads);
  }

  DeviceKind kind() const override { return DeviceKind::kCpu; }
  std::string arithmetic() const override { return text("cpu {}", cpu_.simd.name); }
  ProductUnits product_units() const override {
    return &cpu_.simd == &cpu::kPortableSimd ? ProductUnits::kPortableCpu
                                             : ProductUnits::kVectorCpu;
  }
  ActivationTable activations() const override { return cpu_.activations; }
  std::string description() const override {
    const int32_t threads = cpu_.pool->threads();
    return text("CPU, {} thread{} ({} kernels)", threads, threads == 1 ? "" : "s", cpu_.simd.name);
  }
  void set_threads(int32_t threads) override {
    if (threads < 0 || threads > kMaxThreads) {
      fail("‹threads› is {}; it must be from 1 to {}", grouped(threads), grouped(kMaxThreads));
    }
    cpu_.pool = std::make_unique<cpu::ThreadPool>(threads == 0 ? cpu::usable_cores() : threads);
  }

  Buffer allocate_staging(size_t bytes) override {
    // Weights may be placed here, and kernels rely on a Buffer's alignment.
    static constexpr std::align_val_t kAlignment{256};
    void* memory = operator new(bytes, kAlignment, std::nothrow);
    if (memory == nullptr)
      throw OutOfMemory(text("not enough host memory for {}", mebibytes(bytes)));
    return {static_cast<std::byte*>(memory),
            [](std::byte* address) { operator delete(address, kAlignment); }};
  }
  void upload(void* to, const void* from, size_t bytes) override { download(to, from, bytes); }
  void download(void* to, const void* from, size_t bytes) override {
    if (bytes != 0) std::memcpy(to, from, bytes);
  }
  void fill(void* to, uint8_t byte, size_t bytes) override { std::memset(to, byte, bytes); }
  void copy_aside(void* to, const void* from, size_t bytes) override { download(to, from, bytes); }
  void join_copies() override {}
  std::unique_ptr<Timestamp> stamp() override { return std::make_unique<CpuTimestamp>(); }

  size_t matrix_bytes(const Matrix& matrix) const override { return cpu::matrix_bytes(matrix); }
  void store_rows(const Matrix& matrix, int32_t first_row, int32_t rows,
                  const void* values) override {
    cpu::store_rows(*cpu_.pool, matrix, first_row, rows, values);
  }
  void randomise_rows(const Matrix& matrix, int32_t first_row, int32_t rows,
                      UniformStream values) override {
    cpu::randomise_rows(*cpu_.pool, matrix, first_row, rows, values);
  }

  size_t workspace_bytes(const Launch&) const override { return 0; }

 private:
  uint64_t free_bytes(uint64_t allocated) const override {
    return memory_ - std::min(memory_, allocated);
  }

  // Pages cost nothing until they are touched, so a long context that is never used is free.
  std::byte* acquire(size_t bytes) override {
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    madvise(memory, bytes, MADV_HUGEPAGE);
    return static_cast<std::byte*>(memory);
  }
  void release(std::byte* memory, size_t bytes) override { munmap(memory, bytes); }

  void await_work() override {}
  void execute(const Launch& launch) override { launch.run_on(cpu_); }
  std::unique_ptr<Graph> record(std::span<const Launch> launches) override {
    return std::make_unique<CpuGraph>(cpu_, launches);
  }

  cpu::Cpu cpu_;
  /// A tenth stays with the rest of the process and the system.
  uint64_t memory_ = cpu::usable_memory() / 10 * 9;
};

}  // namespace

std::unique_ptr<Device> open_cpu_device(const DeviceOptions& options) {
  return std::make_unique<CpuDevice>(options);
}

}  // namespace reprise
