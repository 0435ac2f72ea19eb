#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace reprise {

/// XXH3-64. It notices accidents, not forgery.
uint64_t hash_bytes(std::span<const std::byte> bytes);

}  // namespace reprise
