find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(SPDLOG_INCLUDE_DIR spdlog/spdlog.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

add_library(reprise_io STATIC certificates.cpp fault_list.cpp file_stamps.cpp files.cpp hash.cpp
                              json.cpp json_fields.cpp log.cpp trace.cpp work_meter.cpp)
target_include_directories(reprise_io SYSTEM PRIVATE ${SPDLOG_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
target_link_libraries(reprise_io PUBLIC reprise_support nlohmann_json::nlohmann_json
                                        Threads::Threads)
# Header-only, so that the binary runs where other versions of these libraries are installed.
set_source_files_properties(log.cpp PROPERTIES
                            COMPILE_DEFINITIONS "SPDLOG_FMT_EXTERNAL;FMT_HEADER_ONLY")
