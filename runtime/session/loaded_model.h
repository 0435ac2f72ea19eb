#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "kernels/device/device.h"
#include "runtime/support/file_stamps.h"
#include "runtime/weights/adapter_pool.h"
#include "runtime/weights/device_weights.h"

namespace reprise {

/// Puts a program's weights on a device, from the checkpoint at a path. models/ supplies it, since
/// the programs of an older format need to be told how their files are arranged.
using WeightLoader =
    std::function<DeviceWeights(Device&, const Program&, const std::filesystem::path&)>;

/// A program with its weights on a device.
struct LoadedModel {
  LoadedModel(Program compiled, std::filesystem::path checkpoint, FileStamps checkpoint_stamps,
              const DeviceOptions& options, const WeightLoader& load);

  bool has_random_weights() const;
  const char* kind_of_weights() const { return has_random_weights() ? "random" : "trained"; }
  /// The device and the weights, for the first line of a report.
  std::string description() const;

  /// The checkpoint's folder, or its GGUF file.
  std::filesystem::path folder;
  /// The checkpoint's files as they were before any of them was read.
  FileStamps stamps;
  Program program;
  std::unique_ptr<Device> device;
  DeviceWeights weights;
  /// Null unless adapters are on.
  std::unique_ptr<AdapterPool> adapters;
};

}  // namespace reprise
