#include "tools/serve/page/page.h"

#include <array>

#include <openssl/sha.h>

#include "kernels/support/format.h"
#include "models/requests/base64.h"
#include "tools/serve/http/connection.h"

namespace reprise::serve {
namespace {

std::string policy_source(std::string_view contents) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(contents.data()), contents.size(), digest.data());
  return text("'sha256-{}'",
              to_base64({reinterpret_cast<const char*>(digest.data()), digest.size()}));
}

}  // namespace

void send_page(Connection& connection) {
  const PageFiles files = page_files();
  std::string page(files.html);
  const auto put = [&](std::string_view place, std::string_view contents) {
    page.replace(page.find(place), place.size(), contents);
  };
  put("/*script*/", files.script);
  put("/*style*/", files.style);
  connection.add_header(
      "Content-Security-Policy",
      text("default-src 'none'; script-src {}; style-src {}; img-src data:; connect-src 'self'; "
           "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
           policy_source(files.script), policy_source(files.style)));
  connection.respond(200, "text/html; charset=utf-8", page);
}

}  // namespace reprise::serve
