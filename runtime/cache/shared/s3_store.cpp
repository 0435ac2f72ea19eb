#include "runtime/cache/shared/s3_store.h"

#include <algorithm>
#include <cstring>
#include <sstream>

#include <boost/property_tree/xml_parser.hpp>
#include <curl/curl.h>

#include "kernels/support/format.h"
#include "runtime/cache/cold_store.h"

namespace reprise::shared {
namespace {

namespace tree = boost::property_tree;

/// Nothing if it is no XML.
tree::ptree xml_of(std::string_view bytes) {
  // The parser recurses for each level, and a store's answers have four.
  constexpr int64_t kMostOpen = 64;
  int64_t open = 0;
  for (size_t at = 0; (at = bytes.find('<', at)) != std::string_view::npos; ++at) {
    open += bytes.substr(at).starts_with("</") ? -1 : 1;
    if (bytes.substr(at, bytes.find('>', at) - at).ends_with('/')) --open;
    if (open < 0 || open > kMostOpen) return {};
  }
  tree::ptree parsed;
  std::istringstream stream{std::string(bytes)};
  try {
    tree::read_xml(stream, parsed);
  } catch (const tree::ptree_error&) {
    return {};
  }
  return parsed;
}

std::string escaped(const std::string& value) {
  const std::unique_ptr<char, decltype(&curl_free)> result(
      curl_easy_escape(nullptr, value.data(), static_cast<int>(value.size())), curl_free);
  if (!result) throw std::bad_alloc();
  return result.get();
}

}  // namespace

struct S3Store::Exchange {
  std::string_view method;
  /// For the body of the answer.
  std::span<std::byte> room;
  std::span<const std::byte> unsent;

  CURL* curl = nullptr;
  size_t received = 0;
  std::array<char, 2048> refusal{};
  size_t refusal_bytes = 0;

  long status() const {
    long code = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  /// Of a refusal only this is told, since the rest may repeat the key's id or the session's token.
  std::string code() const {
    const std::string found = xml_of({refusal.data(), refusal_bytes}).get("Error.Code", "");
    return std::ranges::all_of(found, [](unsigned char c) { return std::isalpha(c) != 0; }) ? found
                                                                                            : "";
  }

  static size_t receive(char* bytes, size_t /*one*/, size_t count, void* self) {
    auto& own = *static_cast<Exchange*>(self);
    if (own.status() != 200 || own.method != "GET") {
      const size_t kept = std::min(count, own.refusal.size() - own.refusal_bytes);
      std::copy_n(bytes, kept, own.refusal.begin() + own.refusal_bytes);
      own.refusal_bytes += kept;
      return count;
    }
    const size_t kept = std::min(count, own.room.size() - own.received);
    std::ranges::copy(std::as_bytes(std::span(bytes, kept)), own.room.begin() + own.received);
    own.received += std::min(count, kept + 1);
    return kept;
  }

  static size_t send(char* bytes, size_t /*one*/, size_t most, void* self) {
    auto& own = *static_cast<Exchange*>(self);
    const size_t count = std::min(most, own.unsent.size());
    std::memcpy(bytes, own.unsent.data(), count);
    own.unsent = own.unsent.subspan(count);
    return count;
  }
};

S3Store::S3Store(S3Settings settings) : settings_(std::move(settings)) {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (started != CURLE_OK) fail("libcurl failed to start");
}

S3Store::Handle S3Store::take_handle() {
  const std::scoped_lock lock(mutex_);
  if (idle_.empty()) idle_.emplace_back(curl_easy_init(), curl_easy_cleanup);
  Handle handle = std::move(idle_.back());
  idle_.pop_back();
  if (!handle) throw Unavailable("libcurl has no memory for a connection");
  curl_easy_reset(handle.get());
  return handle;
}

bool S3Store::perform(const std::string& target, Exchange& exchange, Clock::time_point deadline) {
  // Each object has a checksum of its own, and a SHA-256 of it would cost more than its transfer.
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr, "x-amz-content-sha256: UNSIGNED-PAYLOAD"), curl_slist_free_all);
  if (!settings_.session_token.empty())
    curl_slist_append(headers.get(), ("x-amz-security-token: " + settings_.session_token).c_str());
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());

  Handle handle = take_handle();
  CURL* curl = exchange.curl = handle.get();
  curl_easy_setopt(curl, CURLOPT_URL, (settings_.url + target).c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  // Or else a name that is slow to resolve is waited for past the deadline.
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, std::max<long>(left.count(), 1));
  curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, text("aws:amz:{}:s3", settings_.region).c_str());
  curl_easy_setopt(curl, CURLOPT_USERNAME, settings_.key_id.c_str());
  curl_easy_setopt(curl, CURLOPT_PASSWORD, settings_.secret.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  if (!settings_.certificates.empty())
    curl_easy_setopt(curl, CURLOPT_CAINFO, settings_.certificates.c_str());
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 1L << 19);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Exchange::receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
  if (exchange.method == "HEAD") curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
  if (exchange.method == "DELETE") curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, "DELETE");
  if (exchange.method == "PUT") {
    curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, 1L << 19);
    curl_easy_setopt(curl, CURLOPT_EXPECT_100_TIMEOUT_MS, 0L);
    curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE,
                     static_cast<curl_off_t>(exchange.unsent.size()));
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, Exchange::send);
    curl_easy_setopt(curl, CURLOPT_READDATA, &exchange);
  }
  const CURLcode result = curl_easy_perform(curl);
  const long status = exchange.status();
  {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(handle));
  }
  if (result != CURLE_OK && exchange.received <= exchange.room.size())
    throw Unavailable(curl_easy_strerror(result));
  if (status == 200 || status == 204) return true;
  const std::string code = exchange.code();
  if (status == 404 && exchange.method != "PUT" && code != "NoSuchBucket") return false;
  throw Unavailable(
      text("it answers {} with {}{}{}", exchange.method, status, code.empty() ? "" : " ", code));
}

bool S3Store::has(const std::string& name, Clock::time_point deadline) {
  Exchange exchange{"HEAD"};
  return perform(settings_.prefix + name, exchange, deadline);
}

std::optional<size_t> S3Store::get(const std::string& name, std::span<std::byte> into,
                                   Clock::time_point deadline) {
  Exchange exchange{"GET", into};
  return perform(settings_.prefix + name, exchange, deadline) ? std::optional(exchange.received)
                                                              : std::nullopt;
}

void S3Store::put(const std::string& name, std::span<const std::byte> bytes,
                  Clock::time_point deadline) {
  Exchange exchange{"PUT", {}, bytes};
  perform(settings_.prefix + name, exchange, deadline);
}

void S3Store::remove(const std::string& name, Clock::time_point deadline) {
  Exchange exchange{"DELETE"};
  perform(settings_.prefix + name, exchange, deadline);
}

void S3Store::list(std::string& position, std::vector<ListedObject>& objects,
                   Clock::time_point deadline) {
  std::string body(8 << 20, '\0');
  Exchange exchange{"GET", std::as_writable_bytes(std::span(body))};
  // libcurl signs a query as it stands, so it must be sorted and escaped.
  const std::string from =
      position.empty() ? "" : text("continuation-token={}&", escaped(position));
  perform(text("?{}list-type=2&prefix={}", from, escaped(settings_.prefix)), exchange, deadline);
  const tree::ptree answer = xml_of(std::string_view(body).substr(0, exchange.received));
  const auto listing = answer.get_child_optional("ListBucketResult");
  if (!listing) throw Unavailable("its answer is no list of objects");
  for (const auto& [tag, entry] : *listing) {
    const std::string key = entry.get("Key", "");
    if (tag != "Contents" || !key.starts_with(settings_.prefix)) continue;
    objects.push_back({key.substr(settings_.prefix.size()), entry.get("Size", uint64_t{0}),
                       entry.get("LastModified", "")});
  }
  position =
      listing->get("IsTruncated", "") == "true" ? listing->get("NextContinuationToken", "") : "";
}

}  // namespace reprise::shared
