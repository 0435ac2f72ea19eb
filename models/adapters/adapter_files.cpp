#include "models/adapters/adapter_files.h"

#include <openssl/sha.h>

#include "kernels/support/format.h"
#include "models/adapters/module_reader.h"
#include "runtime/weights/gguf_files.h"

namespace reprise {

AssembledAdapter read_adapter(const std::string& name, const std::filesystem::path& path,
                              const Program& program) {
  if (name.empty() || name.size() > kLongestAdapterName)
    fail("an adapter's name has {} bytes; it must have from 1 to {}", name.size(),
         kLongestAdapterName);
  AssembledAdapter adapter;
  within(text("the adapter '{}'", printable(name)), [&] {
    ModuleReader reader(program);
    is_gguf(path) ? read_gguf_lora(path, reader) : read_peft(path, name, reader);
    if (reader.modules.empty()) fail("it changes no matrix of the model");
    adapter.bytes = assemble_adapter(program, reader.modules);
  });
  adapter.digest.resize(SHA256_DIGEST_LENGTH);
  SHA256(reinterpret_cast<const unsigned char*>(adapter.bytes.data()), adapter.bytes.size(),
         reinterpret_cast<unsigned char*>(adapter.digest.data()));
  return adapter;
}

}  // namespace reprise
