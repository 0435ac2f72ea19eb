#include "models/hub/http.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <exception>
#include <regex>
#include <sstream>

#include <curl/curl.h>

#include "kernels/support/format.h"
#include "models/hub/names.h"
#include "runtime/support/certificates.h"

namespace reprise::hub {
namespace {

/// The scheme, the host and any unusual port. Empty unless `url` is an HTTP or HTTPS address.
std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return "";
  const auto part = [&](CURLUPart which) {
    char* value = nullptr;
    curl_url_get(parsed.get(), which, &value, CURLU_NO_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(&curl_free)> owner(value, curl_free);
    return std::string(value == nullptr ? "" : value);
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  const std::string port = part(CURLUPART_PORT);
  if (scheme != "http" && scheme != "https") return "";
  return text("{}://{}{}{}", scheme, part(CURLUPART_HOST), port.empty() ? "" : ":", port);
}

CURL* new_handle() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* handle = started == CURLE_OK ? curl_easy_init() : nullptr;
  if (handle == nullptr) fail("libcurl failed to start");
  return handle;
}

/// RateLimit lists quotas as in `"api";r=0;t=55`: no requests remain, and there are new ones in 55
/// seconds. Returns the time until every spent quota is renewed.
std::optional<std::chrono::seconds> time_to_renewal(const std::string& rate_limit) {
  constexpr size_t kMaxLength = 1000;
  static const std::regex kSpent(R"(;\s*r\s*=\s*0\s*(;|$))");
  static const std::regex kRenewal(R"(;\s*t\s*=\s*(\d+))");
  std::optional<std::chrono::seconds> longest;
  std::istringstream quotas(rate_limit.substr(0, kMaxLength));
  for (std::string quota; std::getline(quotas, quota, ',');) {
    std::smatch renewal;
    if (!std::regex_search(quota, kSpent) || !std::regex_search(quota, renewal, kRenewal)) continue;
    const std::chrono::seconds time(std::strtoll(renewal.str(1).c_str(), nullptr, 10));
    longest = std::max(longest.value_or(time), time);
  }
  return longest;
}

}  // namespace

struct HttpClient::Transfer {
  const HttpClient& client;
  const Sink& sink;
  uint64_t offset;
  std::optional<uint64_t> end;
  bool started = false;
  /// The server went on past `end`.
  bool is_cut_off = false;
  /// An exception may not unwind through libcurl.
  std::exception_ptr failure;

  void receive(std::string_view bytes) {
    const long status = client.status();
    if (status != 200 && status != 206) return;
    if (!started && status == 200) offset = 0;
    if (!started && status == 206) {
      const std::string range = client.header("Content-Range");
      if (!range.starts_with(text("bytes {}-", offset))) {
        fail("the server was asked for the bytes from {} on, and sent \"{}\"", offset,
             printable(range));
      }
    }
    started = true;
    is_cut_off = end && bytes.size() > *end - offset;
    if (is_cut_off) bytes = bytes.substr(0, *end - offset);
    sink(offset, bytes);
    offset += bytes.size();
  }

  static size_t on_bytes(char* bytes, size_t /*one*/, size_t count, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      transfer.receive({bytes, count});
      return transfer.is_cut_off ? count + 1 : count;
    } catch (...) {
      transfer.failure = std::current_exception();
      return count + 1;
    }
  }
};

HttpClient::HttpClient(const Settings& settings)
    : settings_(settings),
      origin_(origin_of(settings.endpoint)),
      curl_(new_handle(), curl_easy_cleanup) {
  if (settings_.certificates.empty()) settings_.certificates = system_certificates();
  if (origin_.empty()) {
    fail("HF_ENDPOINT is \"{}\"; expected an address that starts with https:// or http://",
         printable(settings.endpoint));
  }
}

long HttpClient::head(const std::string& path) { return follow(path, nullptr); }

long HttpClient::get(const std::string& path, ByteRange range, const Sink& sink) {
  Transfer transfer{*this, sink, range.first, range.end};
  return follow(path, &transfer);
}

long HttpClient::follow(const std::string& path, Transfer* transfer) {
  constexpr int kMaxRedirects = 10;
  std::string url = settings_.endpoint + path;
  bool at_hub = true;
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    perform(url, at_hub && has_token(), transfer);
    const char* location = nullptr;
    curl_easy_getinfo(curl_.get(), CURLINFO_REDIRECT_URL, &location);
    if (location == nullptr) return status();
    const std::string next = origin_of(location);
    if (next.empty() || (url.starts_with("https:") && !next.starts_with("https:"))) {
      throw Unavailable(text("{} redirects to an address that is not HTTPS", origin_of(url)));
    }
    if (transfer == nullptr && next != origin_of(url) && !header("X-Repo-Commit").empty()) {
      return status();
    }
    at_hub = at_hub && next == origin_;
    url = location;
  }
  throw Unavailable(text("{} redirects more than {} times", origin_, kMaxRedirects));
}

void HttpClient::perform(const std::string& url, bool with_token, Transfer* transfer) {
  CURL* curl = curl_.get();
  curl_easy_reset(curl);
  std::array<char, CURL_ERROR_SIZE> cause{};
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause.data());
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "reprise");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  // Sizes and ranges must count the file's own bytes.
  curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "identity");
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, long{settings_.lookup_timeout.count()});
  if (!settings_.certificates.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, settings_.certificates.c_str());
  }
  if (with_token) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings_.token.c_str());
  }
  if (transfer == nullptr) {
    curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, long{settings_.lookup_timeout.count()});
  } else {
    if (transfer->offset > 0 || transfer->end) {
      const std::string last = transfer->end ? std::to_string(*transfer->end - 1) : "";
      curl_easy_setopt(curl, CURLOPT_RANGE, text("{}-{}", transfer->offset, last).c_str());
    }
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Transfer::on_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 1L << 19);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, long{settings_.stall_timeout.count()});
  }
  const CURLcode result = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  if (transfer != nullptr && transfer->failure) std::rethrow_exception(transfer->failure);
  if (result != CURLE_OK && (transfer == nullptr || !transfer->is_cut_off)) {
    throw Interrupted(
        text("the connection to {} failed: {}", origin_of(url),
             printable(cause[0] != '\0' ? cause.data() : curl_easy_strerror(result))));
  }
}

long HttpClient::status() const {
  long code = 0;
  curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &code);
  return code;
}

std::optional<std::chrono::seconds> HttpClient::asked_wait() const {
  // libcurl reads both forms: a number of seconds, and a date.
  curl_off_t seconds = 0;
  curl_easy_getinfo(curl_.get(), CURLINFO_RETRY_AFTER, &seconds);
  return seconds > 0 ? std::chrono::seconds(seconds) : time_to_renewal(header("RateLimit"));
}

std::string HttpClient::header(const char* name) const {
  curl_header* found = nullptr;
  const CURLHcode result = curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, -1, &found);
  return result == CURLHE_OK ? found->value : "";
}

}  // namespace reprise::hub
