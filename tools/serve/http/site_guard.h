#pragma once

#include <string>
#include <vector>

#include "tools/serve/http/connection.h"

namespace reprise::serve {

/// Keeps web pages from using a server through their visitor's browser. A browser names the page in
/// `Origin`. A page that has pointed its own name at this machine shows in `Host`.
class SiteGuard {
 public:
  struct Settings {
    /// Those of this machine are always allowed, and "*" allows any.
    std::vector<std::string> origins;
    std::vector<std::string> hosts;
    /// The name or address that the server was told to listen on.
    std::string own_host;
    bool is_loopback = true;
    /// A page does not have the key, so then the key is guard enough.
    bool has_key = false;
  };

  explicit SiteGuard(Settings settings);

  /// Refuses a foreign request with 403. For an allowed page it adds the headers of CORS to the
  /// answer, and returns whether the request is a preflight, which wants nothing more.
  bool admit(const RequestHead& head, Connection& connection) const;

 private:
  bool allows_host(const std::string& header) const;
  bool is_own_page(const RequestHead& head) const;
  bool allows_origin(const std::string& header) const;

  std::vector<std::string> origins_;
  std::vector<std::string> hosts_;
  bool checks_host_;
  bool has_key_;
};

}  // namespace reprise::serve
