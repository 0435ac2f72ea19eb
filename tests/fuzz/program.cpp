// The input is a program without its checksum.

#include "runtime/program/program.h"

#include "tests/fuzz/target.h"

namespace reprise {
namespace {

void read(std::string_view input) {
  Program(with_checksum({reinterpret_cast<const uint8_t*>(input.data()), input.size()}), "fuzz")
      .geometry();
}

}  // namespace
}  // namespace reprise

REPRISE_FUZZ_TARGET(reprise::read)
