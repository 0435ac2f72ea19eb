#include "runtime/cache/shared/s3_settings.h"

#include <cstdlib>
#include <regex>

#include "kernels/support/format.h"
#include "runtime/support/certificates.h"

namespace reprise::shared {
namespace {

/// The first of them that is set, or nothing. No refusal repeats a value, which may be a secret.
std::string variable(std::initializer_list<const char*> names, const char* pattern,
                     const char* rule) {
  constexpr size_t kLongest = 8192;
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value == nullptr || *value == '\0') continue;
    if (std::string_view(value).size() > kLongest || !std::regex_match(value, std::regex(pattern)))
      fail("{} must be {}", name, rule);
    return value;
  }
  return "";
}

std::string credential(const char* name) {
  return variable({name}, "[!-~]+", "ASCII without spaces or line breaks, of up to 8,192 bytes");
}

}  // namespace

S3Settings::S3Settings(const std::string& address)
    : region(variable({"AWS_REGION", "AWS_DEFAULT_REGION"}, R"([\w-]+)",
                      "a region, such as eu-west-1")),
      key_id(credential("AWS_ACCESS_KEY_ID")),
      secret(credential("AWS_SECRET_ACCESS_KEY")),
      session_token(credential("AWS_SESSION_TOKEN")),
      certificates(variable({"AWS_CA_BUNDLE"}, ".+", "a path")) {
  constexpr size_t kLongestAddress = 800;
  static const std::regex kAddress(R"((s3://(\w[\w.-]*)((?:/[\w-][\w.-]*)*))/?)");
  std::smatch parts;
  if (address.size() > kLongestAddress || !std::regex_match(address, parts, kAddress))
    fail("‹cache_remote› must be s3://BUCKET/PREFIX, of letters, digits and _ . -");
  if (key_id.empty() || secret.empty())
    fail(
        "‹cache_remote› needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; no profile is read, "
        "and no metadata service is asked");
  location = parts[1];
  const std::string bucket = parts[2];
  if (parts[3].length() > 0) prefix = parts.str(3).substr(1) + '/';
  if (certificates.empty()) certificates = system_certificates();
  if (region.empty()) region = "us-east-1";

  url =
      variable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, R"(https?://[\w.:\[\]-]+(/[\w./-]*)?)",
               "an http:// or https:// address, without a user or a query");
  // Amazon's certificates do not cover a name with dots in it.
  if (url.empty() && bucket.find('.') == std::string::npos) {
    url = text("https://{}.s3.{}.amazonaws.com/", bucket, region);
    return;
  }
  if (url.empty()) url = text("https://s3.{}.amazonaws.com", region);
  url += text("{}{}/", url.ends_with('/') ? "" : "/", bucket);
}

}  // namespace reprise::shared
