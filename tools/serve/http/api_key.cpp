#include "tools/serve/http/api_key.h"

#include <array>

#include <openssl/crypto.h>
#include <openssl/sha.h>

namespace reprise::serve {
namespace {

// Digests have one length, so the time tells nothing of the key's either.
bool equal_in_constant_time(std::string_view a, std::string_view b) {
  const auto digest_of = [](std::string_view key) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
    SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(), digest.data());
    return digest;
  };
  return CRYPTO_memcmp(digest_of(a).data(), digest_of(b).data(), SHA256_DIGEST_LENGTH) == 0;
}

}  // namespace

void check_key(const RequestHead& head, const std::string& key) {
  if (key.empty()) return;
  const bool as_bearer = equal_in_constant_time(head.bearer, key);
  const bool as_header = equal_in_constant_time(head.api_key, key);
  if (!as_bearer && !as_header)
    throw StatusError(401,
                      "the API key is missing or wrong; send it as a Bearer token or as x-api-key",
                      "invalid_api_key");
}

}  // namespace reprise::serve
