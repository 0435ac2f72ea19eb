#include "kernels/device/cpu/host.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <vector>

#include <sched.h>

#include "kernels/support/format.h"
#include "kernels/support/rows.h"

namespace reprise::cpu {
namespace {

// Best first.
std::vector<const Simd*> supported_simd() {
  std::vector<const Simd*> supported;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512vnni")) {
    supported = {&kAvx512DotSimd, &kAvx512FmaSimd};
    if (is_intel()) std::ranges::reverse(supported);
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("f16c")) {
    if (__builtin_cpu_supports("avxvnni")) supported.push_back(&kAvx2VnniSimd);
    supported.push_back(&kAvx2Simd);
  }
#endif
  supported.push_back(&kPortableSimd);
  return supported;
}

}  // namespace

bool is_intel() {
#ifdef __x86_64__
  return __builtin_cpu_is("intel");
#else
  return false;
#endif
}

const Simd& choose_simd(std::string_view name) {
  std::string names = "auto";
  for (const Simd* simd : supported_simd()) {
    if (name == "auto" || name == simd->name || name == simd->full_name) return *simd;
    if (names.find(simd->name) == std::string::npos) names += text(", {}", simd->name);
  }
  fail("‹kernels› is '{}'; this CPU has {}", name, names);
}

int32_t usable_cores() {
  cpu_set_t mask;
  int64_t cores = sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : 1;
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && quota > 0 && period > 0) {
    cores = std::min(cores, divide_up(quota, period));
  }
  return static_cast<int32_t>(cores);
}

uint64_t usable_memory() {
  uint64_t bytes = std::numeric_limits<uint64_t>::max();
  std::ifstream listing("/proc/meminfo");
  for (std::string word; listing >> word;) {
    if (word == "MemAvailable:" && listing >> bytes) bytes <<= 10;
  }
  if (uint64_t limit = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> limit) {
    bytes = std::min(bytes, limit);
  }
  return bytes;
}

}  // namespace reprise::cpu
