#pragma once

#include <string_view>

namespace reprise::serve {

class Connection;

struct PageFiles {
  std::string_view html;
  std::string_view style;
  std::string_view script;
};

PageFiles page_files();

/// Answers with those files as one page, under a policy that lets it reach only this server.
void send_page(Connection& connection);

}  // namespace reprise::serve
