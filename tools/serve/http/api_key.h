#pragma once

#include "tools/serve/http/connection.h"

namespace reprise::serve {

/// Refuses a request that lacks `key`, unless that is empty.
void check_key(const RequestHead& head, const std::string& key);

}  // namespace reprise::serve
