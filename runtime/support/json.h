#pragma once

#include <filesystem>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

namespace reprise {

/// Sorted keys, for files with large objects: a lookup in OrderedJson is a linear search.
using Json = nlohmann::json;
/// Keys in the order written, for messages and tools.
using OrderedJson = nlohmann::ordered_json;

inline constexpr int kMaxJsonDepth = 64;
/// In one object.
inline constexpr int kMaxOrderedJsonKeys = 4096;

// `origin` starts the error message: a file name, or nothing.
Json parse_json(std::string_view contents, std::string_view origin);
OrderedJson parse_ordered_json(std::string_view contents, std::string_view origin);

/// Reads a file whose top level is an object.
Json read_json_object(const std::filesystem::path& path, size_t max_bytes);

/// Reads a small file such as config.json, for JsonFields.
OrderedJson read_settings(const std::filesystem::path& path);

}  // namespace reprise
