#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "kernels/device/launch.h"
#include "kernels/linear/activations.h"
#include "kernels/linear/matrix.h"
#include "kernels/support/random.h"

namespace reprise {

/// Raise it with any change to a kernel's bits, or to what a block's bytes mean. Cache entries of
/// another version are not mounted.
inline constexpr int32_t kNumericsVersion = 1;

enum class DeviceKind { kAuto, kCpu, kCuda };

/// Of "auto", "cpu" or "cuda".
DeviceKind device_kind_named(std::string_view name);

struct DeviceOptions {
  DeviceKind kind = DeviceKind::kAuto;
  /// Caps all that is allocated on the device. 0 means what is free.
  uint64_t memory_limit = 0;
  /// CPU threads. 0 means one for each core that the process may use.
  int32_t threads = 0;
  /// "auto" or "portable"; on the CPU also "avx2", "avx512" and the full names of their forms.
  std::string kernels = "auto";
  /// See ActivationTable. Empty if nobody has chosen.
  std::string activations;
};

/// Memory aligned to 256 bytes, with undefined contents. It must not outlive its device.
using Buffer = std::unique_ptr<std::byte[], std::function<void(std::byte*)>>;

/// Launches that were checked and recorded once.
class Graph {
 public:
  virtual ~Graph() = default;
  virtual void replay() = 0;
};

/// When the device reached a point in its work. It can be read after `await` or `synchronize`.
class Timestamp {
 public:
  virtual ~Timestamp() = default;
  /// Waits for the work before it, downloads included. Any thread may.
  virtual void await() const = 0;
  /// Whether `await` would return at once.
  virtual bool is_reached() const = 0;
  virtual std::chrono::steady_clock::time_point time() const = 0;
};

/// Copies between device and staging memory for one other thread, in no order with the device's
/// work.
class CopyLane {
 public:
  virtual ~CopyLane() = default;
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  /// Waits for its copies.
  virtual void finish() = 0;
};

/// A CPU or a GPU. Work runs in the order given, perhaps after the call has returned.
class Device {
 public:
  virtual ~Device() = default;

  virtual DeviceKind kind() const = 0;
  /// The hardware and the forms of the kernels: "NVIDIA H100 80GB HBM3 (hopper kernels)".
  virtual std::string description() const = 0;
  /// Devices that agree in it give the same bits: "sm_90 hopper".
  virtual std::string arithmetic() const { return description(); }
  virtual ProductUnits product_units() const { return ProductUnits::kPortableCpu; }
  /// What its products take. That changes their bits too.
  virtual ActivationTable activations() const { return {}; }
  /// Whether its memory is the host's, so that what one takes the other lacks.
  virtual bool shares_host_memory() const { return kind() == DeviceKind::kCpu; }
  /// Changes no bit of any result. A GPU ignores it.
  virtual void set_threads(int32_t threads) = 0;

  /// Throws OutOfMemory, naming `purpose`, past `available_bytes`.
  Buffer allocate(uint64_t bytes, std::string_view purpose);
  /// What is left of the limit and of the device's own memory.
  uint64_t available_bytes() const;
  /// Host memory that copies reach without waiting. Any thread may ask for it.
  virtual Buffer allocate_staging(size_t bytes) = 0;

  /// `from` must stay unchanged until `synchronize` if it is staging memory.
  virtual void upload(void* to, const void* from, size_t bytes) = 0;
  /// `to` is valid after `synchronize`.
  virtual void download(void* to, const void* from, size_t bytes) = 0;
  virtual void fill(void* to, uint8_t byte, size_t bytes) = 0;
  /// Between device and staging memory. It starts after all work given so far and after earlier
  /// such copies, and runs beside later work until `join_copies`, which makes that work wait.
  virtual void copy_aside(void* to, const void* from, size_t bytes) = 0;
  virtual void join_copies() = 0;
  /// It is reached once all work so far has ended, the copies aside too.
  virtual std::unique_ptr<Timestamp> stamp_copies() { return stamp(); }
  /// The default is for memory that the host can read.
  virtual std::unique_ptr<CopyLane> open_lane();
  void synchronize();
  virtual std::unique_ptr<Timestamp> stamp() = 0;

  /// The bytes that `matrix.data` must point to. Every row is then stored or randomised once.
  virtual size_t matrix_bytes(const Matrix& matrix) const = 0;
  /// Stores whole rows from host memory of any alignment, which is free again on return. They are
  /// in the matrix's encoding, as a file has them.
  virtual void store_rows(const Matrix& matrix, int32_t first_row, int32_t rows,
                          const void* values) = 0;
  /// Row first_row + r, column c becomes values.at(r · columns + c). Packed rows become the
  /// SeededBlocks of that stream.
  virtual void randomise_rows(const Matrix& matrix, int32_t first_row, int32_t rows,
                              UniformStream values) = 0;

  /// The scratch memory that all launches of a kernel share, which starts as zeros. It follows
  /// from the shapes and the step's limits, so the arguments need no addresses.
  virtual size_t workspace_bytes(const Launch& launch) const = 0;

  /// Checks a launch against its contract and runs it.
  void launch(const Launch& launch);
  std::unique_ptr<Graph> capture(std::span<const Launch> launches);

  /// How often `allocate` and `capture` were called. A request must change neither.
  int64_t allocations() const { return allocations_; }
  int64_t captures() const { return captures_; }
  int64_t synchronizations() const { return synchronizations_; }

 protected:
  explicit Device(uint64_t memory_limit) : memory_limit_(memory_limit) {}

  /// Counts memory that the back end takes for itself against the limit.
  void charge(uint64_t bytes) { allocated_ += bytes; }

 private:
  /// What the hardware can still give, if `allocated` bytes are in use by this device.
  virtual uint64_t free_bytes(uint64_t allocated) const = 0;
  /// Null if the memory is not there.
  virtual std::byte* acquire(size_t bytes) = 0;
  virtual void release(std::byte* memory, size_t bytes) = 0;
  virtual void await_work() = 0;
  virtual void execute(const Launch& launch) = 0;
  virtual std::unique_ptr<Graph> record(std::span<const Launch> launches) = 0;

  uint64_t memory_limit_;
  uint64_t allocated_ = 0;
  int64_t allocations_ = 0;
  int64_t captures_ = 0;
  int64_t synchronizations_ = 0;
};

/// Why no GPU can be used, or an empty string if one can.
std::string why_no_cuda();

/// True also for a GPU that cannot be used, and for a driver too old to say whether it has one.
bool sees_gpu();

/// kAuto gives the GPU if why_no_cuda() is empty, else the CPU.
std::unique_ptr<Device> open_device(const DeviceOptions& options);

}  // namespace reprise
