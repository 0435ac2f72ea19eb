#pragma once

// How much of a device a cache of experts takes. kernels/expert_cache explains its words.

#include <optional>

#include "runtime/weights/device_weights.h"

namespace reprise {

/// Of the experts that lie in host memory. Without any it has no layers.
struct ExpertSizes {
  int32_t layers = 0;
  int32_t in_layer = 0;
  /// One expert of every layer.
  uint64_t slot_bytes = 0;
  /// The largest expert.
  uint64_t widest = 0;

  int64_t count() const { return int64_t{layers} * in_layer; }
  uint64_t bytes() const { return slot_bytes * in_layer; }
  /// The device's records of them.
  uint64_t book_bytes() const;
  /// What the device needs, even if it keeps none.
  uint64_t least_bytes() const { return in_layer * widest + book_bytes(); }
};

ExpertSizes expert_sizes(const Program& program, const DeviceWeights& weights);
/// If they were put on the host. It leaves out a device's padding.
ExpertSizes expected_expert_sizes(const Program& program);

struct ExpertRoom {
  ExpertRoom() = default;
  /// Takes its own bytes out of `room`, or refuses. `wanted` is ExecutorOptions::expert_cache.
  ExpertRoom(const ExpertSizes& of_model, std::optional<int64_t> wanted, uint64_t room);

  /// Takes slots in what `room` has beside the heap, and then in the heap itself, from its end.
  void share(uint64_t heap_bytes, uint64_t room);

  uint64_t transit_bytes() const { return transit_places * sizes.widest; }
  /// The transit area, and then the books.
  uint64_t own_bytes() const { return transit_bytes() + sizes.book_bytes(); }
  /// The last slot is only in the first few layers.
  int32_t slots_in(int32_t layer) const {
    return static_cast<int32_t>((count + sizes.layers - 1 - layer) / sizes.layers);
  }

  ExpertSizes sizes;
  int32_t transit_places = 0;
  /// The most experts on the device, and in a layer.
  int64_t count = 0;
  int32_t slots = 0;
  /// The heap and the slots together.
  uint64_t shared_bytes = 0;
};

}  // namespace reprise
