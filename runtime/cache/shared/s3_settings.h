#pragma once

#include <string>

namespace reprise::shared {

/// Where a bucket is, and how to sign for it.
struct S3Settings {
  /// Takes s3://BUCKET or s3://BUCKET/PREFIX, and the usual AWS_* variables. It reads no file and
  /// asks no service.
  explicit S3Settings(const std::string& address);

  /// As it was given, without a last slash.
  std::string location;
  /// The bucket's URL, with its slash.
  std::string url;
  /// Empty, or with its slash.
  std::string prefix;
  std::string region;
  std::string key_id;
  std::string secret;
  std::string session_token;
  std::string certificates;
};

}  // namespace reprise::shared
