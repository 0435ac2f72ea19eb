#include "tools/serve/http/site_guard.h"

#include <algorithm>

#include <arpa/inet.h>

#include "kernels/support/ascii.h"
#include "kernels/support/format.h"

namespace reprise::serve {
namespace {

/// "Example.org.:80" gives "example.org", and "[::1]:80" gives "[::1]".
std::string name_in(std::string authority) {
  const size_t last = authority.find_last_not_of("0123456789");
  if (last != std::string::npos && authority[last] == ':') authority.resize(last);
  if (authority.ends_with('.')) authority.pop_back();
  return lower_case(authority);
}

bool is_this_machine(const std::string& name) {
  if (in_addr address{}; inet_pton(AF_INET, name.c_str(), &address) == 1)
    return address.s_addr == INADDR_ANY || ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
  return name == "localhost" || name.ends_with(".localhost") || name == "[::1]" || name == "[::]";
}

bool is_among(const std::vector<std::string>& allowed, const std::string& name) {
  return std::ranges::any_of(allowed,
                             [&](const std::string& each) { return each == "*" || each == name; });
}

}  // namespace

// A server on another address is reached by names that it cannot know. There, a page that uses its
// own name for the server is still refused, since a browser sends Origin with every POST.
SiteGuard::SiteGuard(Settings settings)
    : origins_(std::move(settings.origins)),
      hosts_(std::move(settings.hosts)),
      checks_host_(!hosts_.empty() || (settings.is_loopback && !settings.has_key)),
      has_key_(settings.has_key) {
  hosts_.push_back(std::move(settings.own_host));
  std::ranges::transform(hosts_, hosts_.begin(), name_in);
  std::ranges::transform(origins_, origins_.begin(), lower_case);
}

bool SiteGuard::admit(const RequestHead& head, Connection& connection) const {
  if (!allows_host(head.host)) {
    throw StatusError(403,
                      text("the host {} is not allowed; see --allow-host", printable(head.host)),
                      "host_not_allowed");
  }
  if (head.origin.empty()) return false;
  const bool is_preflight = head.method == "OPTIONS" && !head.wanted_method.empty();
  connection.add_header("Vary", "Origin");
  if (!allows_origin(head.origin) && !is_own_page(head)) {
    if (has_key_ && !is_preflight) return false;
    throw StatusError(
        403, text("the origin {} is not allowed; see --allow-origin", printable(head.origin)),
        "origin_not_allowed");
  }
  connection.add_header("Access-Control-Allow-Origin", head.origin);
  if (!is_preflight) {
    connection.add_header("Access-Control-Expose-Headers",
                          "x-request-id, request-id, x-reprise-warnings, retry-after");
    return false;
  }
  connection.add_header("Access-Control-Allow-Methods", "GET, POST");
  // The SDKs add headers of their own, and a wildcard would not cover Authorization.
  if (!head.wanted_headers.empty())
    connection.add_header("Access-Control-Allow-Headers", head.wanted_headers);
  connection.add_header("Access-Control-Allow-Private-Network", "true");
  connection.add_header("Access-Control-Max-Age", "600");
  return true;
}

bool SiteGuard::allows_host(const std::string& header) const {
  // Every browser sends one.
  if (!checks_host_ || header.empty()) return true;
  const std::string name = name_in(header);
  return is_this_machine(name) || is_among(hosts_, name);
}

// Another site can point its own name here, but it cannot serve a page under this server's address.
bool SiteGuard::is_own_page(const RequestHead& head) const {
  if (head.origin != "http://" + head.host && head.origin != "https://" + head.host) return false;
  const std::string name = name_in(head.host);
  in_addr address{};
  return inet_pton(AF_INET, name.c_str(), &address) == 1 || name.starts_with('[') ||
         std::ranges::count(hosts_, name) > 0;
}

bool SiteGuard::allows_origin(const std::string& header) const {
  const std::string origin = lower_case(header);
  for (const std::string_view scheme : {"http://", "https://"}) {
    if (origin.starts_with(scheme) && is_this_machine(name_in(origin.substr(scheme.size()))))
      return true;
  }
  return is_among(origins_, origin);
}

}  // namespace reprise::serve
