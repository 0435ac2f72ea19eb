#pragma once

#include <string>
#include <string_view>

namespace reprise {

std::string to_base64(std::string_view bytes);
/// White space is passed over, and padding may be left out.
std::string from_base64(std::string_view encoded);

}  // namespace reprise
