#include <algorithm>

#include "kernels/device/back_ends.h"
#include "kernels/device/cpu/host.h"
#include "kernels/device/cuda/pinned_memory.h"
#include "kernels/linear/linear_cuda.h"
#include "kernels/support/format.h"

namespace reprise {
namespace {

using cuda::check;
using cuda::Owned;

/// Kept free for what the driver allocates itself: graphs, kernel code and local memory.
constexpr uint64_t kDriverReserve = uint64_t{512} << 20;
/// Weights pass through a buffer of this size, which holds the longest row that a program may have.
constexpr size_t kTransitBytes = 8 << 20;

class CudaGraph final : public Graph {
 public:
  CudaGraph(cudaGraph_t graph, cudaStream_t stream) : stream_(stream) {
    cudaGraphExec_t instance = nullptr;
    check(cudaGraphInstantiate(&instance, graph), "instantiate a graph");
    instance_.reset(instance);
    // Otherwise the first replay would allocate.
    check(cudaGraphUpload(instance, stream), "upload a graph");
  }

  void replay() override { check(cudaGraphLaunch(instance_.get(), stream_), "replay a graph"); }

 private:
  Owned<cudaGraphExec_t> instance_{nullptr, cudaGraphExecDestroy};
  cudaStream_t stream_;
};

Owned<cudaEvent_t> record_event(cudaStream_t stream) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "create an event");
  Owned<cudaEvent_t> owned(event, cudaEventDestroy);
  check(cudaEventRecord(event, stream), "record an event");
  return owned;
}

/// Ties the device's clock to the host's. It is renewed after each wait, when the stream is idle,
/// because times between events are floats and lose their microseconds after a few seconds.
struct Epoch {
  explicit Epoch(cudaStream_t stream) : event(record_event(stream)) {}

  std::chrono::steady_clock::time_point time = std::chrono::steady_clock::now();
  Owned<cudaEvent_t> event;
};

class CudaTimestamp final : public Timestamp {
 public:
  CudaTimestamp(cudaStream_t stream, std::shared_ptr<const Epoch> epoch)
      : event_(record_event(stream)), epoch_(std::move(epoch)) {}

  void await() const override { check(cudaEventSynchronize(event_.get()), "finish its work"); }
  // An error shows at the next wait.
  bool is_reached() const override { return cudaEventQuery(event_.get()) != cudaErrorNotReady; }
  std::chrono::steady_clock::time_point time() const override {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, epoch_->event.get(), event_.get()), "read an event");
    return epoch_->time + std::chrono::nanoseconds(static_cast<int64_t>(milliseconds * 1e6));
  }

 private:
  Owned<cudaEvent_t> event_;
  std::shared_ptr<const Epoch> epoch_;
};

class CudaLane final : public CopyLane {
 public:
  CudaLane() {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
    stream_.reset(stream);
  }

  void copy(void* to, const void* from, size_t bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_.get()), "copy");
  }
  void finish() override { check(cudaStreamSynchronize(stream_.get()), "finish a copy"); }

 private:
  Owned<cudaStream_t> stream_{nullptr, cudaStreamDestroy};
};

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(const DeviceOptions& options) : Device(options.memory_limit) {
    if (options.kernels != "auto" && options.kernels != "portable") {
      fail("‹kernels› is '{}'; a GPU has auto and portable", options.kernels);
    }
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, 0), "read the card's properties");
    name_ = properties.name;
    architecture_ = 10 * properties.major + properties.minor;
    gpu_.multiprocessors = properties.multiProcessorCount;
    if (options.kernels == "auto") check(cuda::find_hopper_code(gpu_.hopper), "load the kernels");
    gpu_.activations = ActivationTable(options.activations, CudaDevice::product_units());
    is_integrated_ = properties.integrated != 0;
    check(cudaStreamCreateWithFlags(&gpu_.stream, cudaStreamNonBlocking), "create a stream");
    stream_.reset(gpu_.stream);
    gpu_.fork = &within_steps_;

    void* transit = nullptr;
    check(cudaMalloc(&transit, kTransitBytes), "allocate its first memory");
    transit_.reset(transit);
    charge(kTransitBytes + kDriverReserve);
  }

  DeviceKind kind() const override { return DeviceKind::kCuda; }
  std::string description() const override {
    return text("{} ({} kernels)", name_, gpu_.hopper ? "hopper" : "portable");
  }
  std::string arithmetic() const override {
    return text("sm_{} {}", architecture_, gpu_.hopper ? "hopper" : "portable");
  }
  ProductUnits product_units() const override {
    return gpu_.hopper ? ProductUnits::kHopper : ProductUnits::kPortableGpu;
  }
  ActivationTable activations() const override { return gpu_.activations; }
  bool shares_host_memory() const override { return is_integrated_; }
  void set_threads(int32_t) override {}
  std::unique_ptr<CopyLane> open_lane() override { return std::make_unique<CudaLane>(); }

  Buffer allocate_staging(size_t bytes) override { return cuda::allocate_pinned(bytes); }

  void upload(void* to, const void* from, size_t bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, gpu_.stream), "upload");
  }
  void download(void* to, const void* from, size_t bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, gpu_.stream), "download");
  }
  void fill(void* to, uint8_t byte, size_t bytes) override {
    check(cudaMemsetAsync(to, byte, bytes, gpu_.stream), "fill memory");
  }
  void copy_aside(void* to, const void* from, size_t bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, copies_.begin(gpu_.stream)), "copy");
  }
  void join_copies() override { copies_.end(gpu_.stream); }
  std::unique_ptr<Timestamp> stamp() override {
    if (!epoch_) epoch_ = std::make_shared<Epoch>(gpu_.stream);
    return std::make_unique<CudaTimestamp>(gpu_.stream, epoch_);
  }

  std::unique_ptr<Timestamp> stamp_copies() override {
    if (!epoch_) epoch_ = std::make_shared<Epoch>(gpu_.stream);
    return std::make_unique<CudaTimestamp>(copies_.begin(gpu_.stream), epoch_);
  }

  size_t matrix_bytes(const Matrix& matrix) const override { return cuda::matrix_bytes(matrix); }

  // Both end with a wait, because products read their weights ahead of their predecessor's end.
  void store_rows(const Matrix& matrix, int32_t first_row, int32_t rows,
                  const void* values) override {
    const size_t row_bytes = codec_of(matrix.encoding).row_bytes(matrix.columns);
    store_through_transit(matrix, first_row, rows, [&](int32_t done, int32_t count) {
      upload(transit_.get(), static_cast<const std::byte*>(values) + done * row_bytes,
             count * row_bytes);
    });
  }
  void randomise_rows(const Matrix& matrix, int32_t first_row, int32_t rows,
                      UniformStream values) override {
    if (!matrix.is_packed()) {
      cuda::randomise_rows(gpu_, matrix, first_row, rows, values);
      return synchronize();
    }
    const SeededBlocks blocks(matrix.encoding, values);
    const int32_t in_row = matrix.columns / codec_of(matrix.encoding).block_columns;
    store_through_transit(matrix, first_row, rows, [&](int32_t done, int32_t count) {
      cuda::write_seeded_blocks(gpu_, blocks, int64_t{done} * in_row, count * in_row,
                                transit_.get());
    });
  }

  size_t workspace_bytes(const Launch& launch) const override {
    return launch.workspace_bytes_on(gpu_);
  }

 private:
  /// `bring(done, count)` puts that many of the rows, after `done`, into the transit buffer.
  template <typename Bring>
  void store_through_transit(const Matrix& matrix, int32_t first_row, int32_t rows,
                             const Bring& bring) {
    const auto at_once =
        static_cast<int32_t>(kTransitBytes / codec_of(matrix.encoding).row_bytes(matrix.columns));
    if (at_once == 0) {
      fail("a matrix has {} columns; the limit is {}", grouped(matrix.columns),
           grouped(kTransitBytes / sizeof(Bf16)));
    }
    for (int32_t done = 0; done < rows; done += at_once) {
      const int32_t count = std::min(at_once, rows - done);
      bring(done, count);
      cuda::store_rows(gpu_, matrix, first_row + done, count, transit_.get());
    }
    synchronize();
  }

  uint64_t free_bytes(uint64_t allocated) const override {
    // The driver would count the page cache as taken, and a model that was just read fills it.
    if (is_integrated_) return host_share_ - std::min(host_share_, allocated);
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "read the free memory");
    return free - std::min<uint64_t>(free, kDriverReserve);
  }

  std::byte* acquire(size_t bytes) override {
    void* memory = nullptr;
    if (cudaMalloc(&memory, bytes) != cudaSuccess) cudaGetLastError();
    return static_cast<std::byte*>(memory);
  }
  void release(std::byte* memory, size_t) override { cudaFree(memory); }

  void await_work() override {
    check(cudaStreamSynchronize(gpu_.stream), "finish its work");
    epoch_.reset();
  }

  void execute(const Launch& launch) override { launch.run_on(gpu_); }

  std::unique_ptr<Graph> record(std::span<const Launch> launches) override {
    within_steps_.end(gpu_.stream);
    check(cudaStreamBeginCapture(gpu_.stream, cudaStreamCaptureModeThreadLocal), "begin a capture");
    try {
      for (const Launch& launch : launches) execute(launch);
    } catch (const Error&) {
      end_capture();
      throw;
    }
    return std::make_unique<CudaGraph>(end_capture().get(), gpu_.stream);
  }

  /// Null if the capture failed.
  Owned<cudaGraph_t> end_capture() {
    within_steps_.end(gpu_.stream);
    cudaGraph_t graph = nullptr;
    cudaStreamEndCapture(gpu_.stream, &graph);
    return {graph, cudaGraphDestroy};
  }

  std::string name_;
  int32_t architecture_ = 0;
  bool is_integrated_ = false;
  /// What an integrated GPU may take. The rest is for pinned memory, the process and the system.
  uint64_t host_share_ = cpu::usable_memory() / 5 * 4;
  cuda::Gpu gpu_;
  Owned<cudaStream_t> stream_{nullptr, cudaStreamDestroy};
  cuda::Fork copies_;
  cuda::Fork within_steps_;
  std::shared_ptr<const Epoch> epoch_;
  Owned<void*> transit_{nullptr, cudaFree};
};

bool has_driver() {
  int version = 0;
  return cudaDriverGetVersion(&version) == cudaSuccess && version != 0;
}

}  // namespace

bool sees_gpu() {
  int count = 0;
  return has_driver() && cudaGetDeviceCount(&count) != cudaErrorNoDevice;
}

std::string why_no_cuda() {
  if (!has_driver()) return "no NVIDIA driver was found";
  int major = 0;
  cudaError_t status = cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
  if (status == cudaSuccess && major < 8) return "the GPU is older than sm_80";
  bool hopper = false;
  if (status == cudaSuccess) status = cuda::find_hopper_code(hopper);
  return status == cudaSuccess ? "" : cudaGetErrorString(status);
}

std::unique_ptr<Device> open_cuda_device(const DeviceOptions& options) {
  return std::make_unique<CudaDevice>(options);
}

}  // namespace reprise
