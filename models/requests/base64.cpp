#include "models/requests/base64.h"

#include <openssl/evp.h>

#include "kernels/support/format.h"

namespace reprise {

std::string to_base64(std::string_view bytes) {
  std::string encoded(bytes.size() / 3 * 4 + 5, '\0');
  encoded.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(encoded.data()),
                                 reinterpret_cast<const unsigned char*>(bytes.data()),
                                 static_cast<int>(bytes.size())));
  return encoded;
}

std::string from_base64(std::string_view encoded) {
  std::string bare(encoded);
  std::erase_if(bare, [](char c) { return c == '=' || c == ' ' || c == '\n' || c == '\r'; });
  const size_t size = bare.size() * 3 / 4;
  bare.append((4 - bare.size() % 4) % 4, 'A');
  std::string bytes(bare.size() / 4 * 3, '\0');
  if (EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(bare.data()),
                      static_cast<int>(bare.size())) < 0)
    fail("its data is not base64");
  bytes.resize(size);
  return bytes;
}

}  // namespace reprise
