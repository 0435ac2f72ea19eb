#pragma once

#include <string>

namespace reprise {

/// The file in which this distribution keeps its trusted certificates; empty if none is known. A
/// packaged libcurl would look where it was built.
const std::string& system_certificates();

}  // namespace reprise
