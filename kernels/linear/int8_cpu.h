#pragma once

#include "kernels/device/cpu/cpu.h"
#include "kernels/linear/linear.h"

namespace reprise::cpu {

/// A product of at least one row, with int8 activations.
void run_in_int8(Cpu& cpu, const LinearArgs& args);

}  // namespace reprise::cpu
