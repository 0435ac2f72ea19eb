#include "runtime/support/certificates.h"

#include <unistd.h>

namespace reprise {

const std::string& system_certificates() {
  static const std::string found = [] {
    // Debian's, Ubuntu's and Arch's; Fedora's and Red Hat's, old and new; SUSE's; and others'.
    for (const char* path :
         {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
          "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem",
          "/etc/ssl/cert.pem"}) {
      if (access(path, R_OK) == 0) return path;
    }
    return "";
  }();
  return found;
}

}  // namespace reprise
