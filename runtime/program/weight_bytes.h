#pragma once

// The sizes of a program's weights, as their encodings' blocks have them unless it says otherwise.

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "kernels/codecs/weight_encoding.h"
#include "kernels/linear/activations.h"
#include "runtime/program/program.h"

namespace reprise {

namespace rpx {
struct Weight;
}

bool is_matrix(const rpx::Weight& weight);

/// The bytes of one of its groups, which is what an operand names.
uint64_t bytes_of(const rpx::Weight& weight);
/// The bytes of all weights, wherever they are placed, but for tables.
uint64_t weight_bytes_of(const Program& program);
uint64_t table_bytes_of(const Program& program);
/// Of one group, as a device lays it out: with its wider scales, but without its padding.
uint64_t device_bytes_of(const rpx::Weight& weight);
/// Of all weights but tables, likewise.
uint64_t device_weight_bytes_of(const Program& program);
/// The bytes of the matrices in each encoding; vectors and tables are left out.
std::map<WeightEncoding, uint64_t> matrix_bytes_by_encoding(const Program& program);
/// The encodings that the matrices have, as in "q4_k, q6_k".
std::string matrix_encodings_of(const Program& program,
                                std::optional<WeightEncoding> left_out = {});
/// Those that take activations other than bf16, as in "fp8 for fp8, int8 for q4_k q6_k".
std::string narrow_products_of(const Program& program, const ActivationTable& activations);

}  // namespace reprise
