#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "kernels/device/device.h"
#include "kernels/kv/kv_format.h"
#include "models/gguf/control_vectors.h"
#include "runtime/cache/device_cache.h"

namespace reprise {

/// The model and the options that every client takes; option_table.h names and sets them. Numbers
/// that are 0 take their defaults.
struct EngineOptions {
  /// A checkpoint folder, a Hugging Face name, a GGUF file or a compiled program.
  std::string model;
  DeviceOptions device;
  int32_t context = 0;
  /// With 0 a TextSession chooses by the device, as a server wants.
  int32_t parallel = 1;
  int32_t step_rows = 0;
  int32_t max_step_ms = 0;
  bool random_weights = false;
  std::filesystem::path chat_template;
  CacheOptions cache;
  std::filesystem::path trace;
  bool trace_kernels = false;
  /// By default bf16, or what a program has.
  std::optional<KvFormat> kv;
  int32_t kv_resident = 0;
  /// The encoding to quantise weights to while they load. Empty keeps them as they are stored.
  std::string weights;
  /// The most tokens that a step verifies for one sequence. 0 is off.
  int32_t spec = 0;
  DrafterKind drafter = DrafterKind::kAuto;
  /// The most experts on the device. By default all, if they fit, and else as many as do.
  std::optional<int64_t> expert_cache;
  /// Whether the n-gram table is read into memory at the start. By default it is, if there is room.
  std::optional<bool> reads_ngram_table_in;
  bool no_vision = false;
  std::filesystem::path mmproj;
  int32_t image_max_tokens = 0;
  /// The adapters to load at the start, each with its name.
  std::vector<std::pair<std::string, std::filesystem::path>> lora_modules;
  /// If set, more may be loaded from this folder later, into `lora_bytes` of the device.
  std::filesystem::path lora_dir;
  uint64_t lora_bytes = 1 << 30;
  ControlVectors control_vectors;

  bool takes_adapters() const { return !lora_modules.empty() || !lora_dir.empty(); }
  ExecutorOptions executor() const {
    return {.step_rows = step_rows,
            .runs = parallel,
            .context = context,
            .sequences = parallel,
            .kv_resident = kv_resident,
            .spec = spec,
            .drafter = drafter,
            .expert_cache = expert_cache,
            .image_tokens = image_max_tokens};
  }
};

}  // namespace reprise
