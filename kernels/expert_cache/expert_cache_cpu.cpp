// A CPU gains nothing by a cache of experts. These forms let its books be tested without a GPU.

#include "kernels/device/cpu/cpu.h"
#include "kernels/expert_cache/placing.h"

namespace reprise::cpu {
namespace {

struct OneThread {
  template <typename Task>
  void each(int32_t count, const Task& task) const {
    for (int32_t index = 0; index < count; ++index) task(index);
  }
  static int32_t next(int32_t& counter) { return counter++; }
};

}  // namespace

void run(Cpu&, const PlaceExpertsArgs& args) {
  std::vector<int32_t> scratch(Placing<OneThread>::scratch_words(args.books));
  Placing(args, OneThread(), scratch.data()).run();
}

void run(Cpu& cpu, const FetchExpertsArgs& args) {
  if (args.phase == FetchExpertsArgs::Phase::kAwait) return;
  cpu.pool->run(*args.work.fetch_count, [&](int32_t index) {
    const auto [expert, place] = args.work.fetches[index];
    std::byte* to = args.memory.at(place);
    for (int32_t i = 0; i < args.memory.part_count; ++i) {
      const ExpertMemory::Part& part = args.memory.parts[i];
      to = std::copy_n(part.host + expert * part.bytes, part.bytes, to);
    }
  });
}

void run(Cpu&, const SetExpertSlotArgs& args) {
  for (int32_t layer = 0; layer < args.layers; ++layer) args.apply(layer);
}

}  // namespace reprise::cpu
