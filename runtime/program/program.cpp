#include "runtime/program/program.h"

#include <utility>

#include "runtime/program/verify.h"
#include "runtime/support/files.h"

namespace reprise {

Program::Program(std::vector<uint8_t> bytes, std::string_view origin) : bytes_(std::move(bytes)) {
  within(origin, [&] { verify_program(bytes_); });
}

Program Program::read(const std::filesystem::path& path) {
  const MappedFile file(path);
  const std::span bytes(reinterpret_cast<const uint8_t*>(file.bytes().data()), file.bytes().size());
  within(path.string(), [&] { verify_envelope(bytes); });
  // A copy, so that nothing can change after it was verified.
  return {{bytes.begin(), bytes.end()}, path.string()};
}

const rpx::Program& Program::root() const { return *rpx::GetProgram(bytes_.data()); }

Geometry Program::geometry() const { return geometry_of(root()); }

}  // namespace reprise
